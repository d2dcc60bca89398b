# Runs the record publisher for each file that arrives in a bucket:
#
#   bucket -> notification -> push subscription -> examples/function -> topic

locals {
  config = yamldecode(var.config)

  # topic.id may be a full name.
  topic_parts   = split("/", local.config.topic.id)
  topic_id      = var.create_topic ? google_pubsub_topic.records[0].name : reverse(local.topic_parts)[0]
  topic_project = try(local.topic_parts[1], coalesce(local.config.topic.project_id), var.project_id)

  # The longest that Pub/Sub waits. A larger file finishes over its retries.
  attempt_seconds = 600

  env = {
    FUNCTION_TARGET      = "PublishFile"
    CONFIG               = "/config/config.yaml"
    GOOGLE_CLOUD_PROJECT = var.project_id
    STATE_URL            = local.state_url
  }
}

resource "google_service_account" "publisher" {
  project      = var.project_id
  account_id   = "${var.name}-records"
  display_name = "Publishes the records of ${var.name}"
}

resource "google_storage_bucket_iam_member" "read_files" {
  bucket = var.source_bucket
  role   = "roles/storage.objectViewer"
  member = google_service_account.publisher.member
}

resource "google_pubsub_topic" "records" {
  count = var.create_topic ? 1 : 0

  project = local.topic_project
  name    = reverse(local.topic_parts)[0]
  labels  = var.labels
}

resource "google_pubsub_topic_iam_member" "publish" {
  project = local.topic_project
  topic   = local.topic_id
  role    = "roles/pubsub.publisher"
  member  = google_service_account.publisher.member
}

# A secret is Cloud Run's way to mount a small file.
resource "google_secret_manager_secret" "config" {
  project   = var.project_id
  secret_id = "${var.name}-config"
  labels    = var.labels

  replication {
    auto {}
  }
}

resource "google_secret_manager_secret_version" "config" {
  secret          = google_secret_manager_secret.config.id
  secret_data     = var.config
  deletion_policy = "ABANDON" # The revision being replaced still reads it.
}

resource "google_secret_manager_secret_iam_member" "config" {
  project   = var.project_id
  secret_id = google_secret_manager_secret.config.secret_id
  role      = "roles/secretmanager.secretAccessor"
  member    = google_service_account.publisher.member
}

resource "google_cloud_run_v2_service" "publisher" {
  project             = var.project_id
  location            = var.region
  name                = var.name
  labels              = var.labels
  ingress             = "INGRESS_TRAFFIC_INTERNAL_ONLY" # The project's own push subscriptions are internal.
  deletion_protection = false

  template {
    service_account                  = google_service_account.publisher.email
    timeout                          = "${local.attempt_seconds}s"
    max_instance_request_concurrency = 1

    scaling {
      max_instance_count = var.limits.max_instances
    }

    containers {
      image = var.image

      resources {
        limits   = { cpu = var.limits.cpu, memory = var.limits.memory }
        cpu_idle = true
      }

      dynamic "env" {
        for_each = { for name, value in local.env : name => value if value != null }
        content {
          name  = env.key
          value = env.value
        }
      }

      volume_mounts {
        name       = "config"
        mount_path = "/config"
      }
    }

    volumes {
      name = "config"

      secret {
        secret = google_secret_manager_secret.config.secret_id

        items {
          path    = "config.yaml"
          version = google_secret_manager_secret_version.config.version
        }
      }
    }
  }

  depends_on = [
    google_storage_bucket_iam_member.read_files,
    google_pubsub_topic_iam_member.publish,
    google_secret_manager_secret_iam_member.config,
    google_storage_bucket_iam_member.ledger,
    google_project_iam_member.datastore_ledger,
  ]
}
