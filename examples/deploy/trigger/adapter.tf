# The adapter path: examples/service, and the stores it uses.

locals {
  routes = var.routes == null ? 0 : 1

  # Days after which each bucket's objects are removed. A claim is needed for one.
  bucket_days = merge(
    local.path == "adapter" && var.claim_store == "bucket" ? { claims = 3 } : {},
    var.payloads == null ? {} : { payloads = var.payloads.retention_days },
  )
  bucket_urls = { for use, bucket in google_storage_bucket.adapter : use => "gs://${bucket.name}/${use}" }

  adapter_env = {
    PROJECT_ID        = var.project_id
    DEFAULT_REGION    = var.region
    JOB_NAME          = var.fixed_job ? var.job_name : null
    ACK_DEADLINE      = "${var.ack_deadline_seconds}s"
    DEAD_LETTER_TOPIC = "projects/${var.project_id}/topics/${google_pubsub_topic.dead_letters.name}"
    RUNS_PER_MINUTE   = floor(var.adapter_limits.runs_per_minute / var.adapter_limits.max_instances)
    STATE_URL         = lookup(local.bucket_urls, "claims", "datastore://${var.project_id}/${var.name}-claims")
    PAYLOAD_URL       = lookup(local.bucket_urls, "payloads", null)
    ROUTES            = local.routes == 1 ? "/config/routes.yaml" : null
  }
}

resource "google_cloud_run_v2_service" "adapter" {
  count = local.adapter

  project             = var.project_id
  location            = var.region
  name                = "${var.name}-adapter"
  labels              = var.labels
  ingress             = "INGRESS_TRAFFIC_INTERNAL_ONLY" # The project's own push subscriptions are internal.
  deletion_protection = false

  template {
    service_account                  = google_service_account.starter[0].email
    max_instance_request_concurrency = var.adapter_limits.concurrency
    # A start that is under way at the deadline must still be recorded.
    timeout = "${var.ack_deadline_seconds + 60}s"

    scaling {
      max_instance_count = var.adapter_limits.max_instances
    }

    containers {
      image = var.adapter_image

      resources {
        limits   = { cpu = "1", memory = var.adapter_limits.memory }
        cpu_idle = true
      }

      dynamic "env" {
        for_each = { for name, value in local.adapter_env : name => value if value != null }
        content {
          name  = env.key
          value = env.value
        }
      }

      dynamic "volume_mounts" {
        for_each = range(local.routes)
        content {
          name       = "config"
          mount_path = "/config"
        }
      }

      startup_probe {
        period_seconds    = 1
        failure_threshold = 30

        http_get {
          path = "/health"
        }
      }
    }

    dynamic "volumes" {
      for_each = range(local.routes)
      content {
        name = "config"

        secret {
          secret = google_secret_manager_secret.routes[0].secret_id

          items {
            path    = "routes.yaml"
            version = google_secret_manager_secret_version.routes[0].version
          }
        }
      }
    }
  }

  depends_on = [
    google_cloud_run_v2_job_iam_member.run,
    google_cloud_run_v2_job_iam_member.list_executions,
    google_pubsub_topic_iam_member.starter_dead_letters,
    google_storage_bucket_iam_member.adapter,
    google_storage_bucket_iam_member.job_payloads,
    google_project_iam_member.datastore_claims,
    google_secret_manager_secret_iam_member.routes,
  ]
}

# After an ambiguous start the adapter looks for the execution it may have made.
resource "google_cloud_run_v2_job_iam_member" "list_executions" {
  count = local.adapter

  project  = var.project_id
  location = var.region
  name     = var.job_name
  role     = "roles/run.viewer"
  member   = google_service_account.starter[0].member
}

resource "google_storage_bucket" "adapter" {
  for_each = local.bucket_days

  project                     = var.project_id
  name                        = "${var.project_id}-${var.name}-${each.key}"
  location                    = var.region
  labels                      = var.labels
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"
  # A payload may be the only copy of a message whose job has yet to run.
  force_destroy = each.key == "claims"

  soft_delete_policy {
    retention_duration_seconds = 0
  }

  lifecycle_rule {
    condition {
      age = each.value
    }
    action {
      type = "Delete"
    }
  }
}

resource "google_storage_bucket_iam_member" "adapter" {
  for_each = local.bucket_days

  bucket = google_storage_bucket.adapter[each.key].name
  role   = each.key == "claims" ? "roles/storage.objectUser" : "roles/storage.objectCreator"
  member = google_service_account.starter[0].member
}

resource "google_storage_bucket_iam_member" "job_payloads" {
  count = var.payloads == null ? 0 : 1

  bucket = google_storage_bucket.adapter["payloads"].name
  role   = "roles/storage.objectViewer"
  member = "serviceAccount:${var.payloads.job_service_account}"
}

# Datastore has no grant for one kind.
resource "google_project_iam_member" "datastore_claims" {
  count = var.claim_store == "datastore" ? local.adapter : 0

  project = var.project_id
  role    = "roles/datastore.user"
  member  = google_service_account.starter[0].member
}

# A secret is Cloud Run's way to mount a small file.
resource "google_secret_manager_secret" "routes" {
  count = local.routes

  project   = var.project_id
  secret_id = "${var.name}-routes"
  labels    = var.labels

  replication {
    auto {}
  }
}

resource "google_secret_manager_secret_version" "routes" {
  count = local.routes

  secret          = google_secret_manager_secret.routes[0].id
  secret_data     = var.routes
  deletion_policy = "ABANDON" # The revision being replaced still reads it.
}

resource "google_secret_manager_secret_iam_member" "routes" {
  count = local.routes

  project   = var.project_id
  secret_id = google_secret_manager_secret.routes[0].secret_id
  role      = "roles/secretmanager.secretAccessor"
  member    = google_service_account.starter[0].member
}
