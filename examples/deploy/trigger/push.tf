# The push subscription of the service and adapter paths.

locals {
  push_service = local.path == "adapter" ? one(google_cloud_run_v2_service.adapter[*].name) : var.service_name

  # Cloud Run's deterministic URL. Unlike a lookup, it is known before the
  # service exists, so one apply can make both the service and its trigger.
  push_url = local.push == 1 ? "https://${local.push_service}-${data.google_project.this.number}.${var.region}.run.app" : null
}

resource "google_cloud_run_v2_service_iam_member" "invoke" {
  count = local.push

  project  = var.project_id
  location = var.region
  name     = local.push_service
  role     = "roles/run.invoker"
  member   = google_service_account.invoker.member
}

resource "google_pubsub_subscription" "push" {
  count = local.push

  project                 = var.project_id
  name                    = "${var.name}-push"
  topic                   = local.topic
  labels                  = var.labels
  ack_deadline_seconds    = var.ack_deadline_seconds
  enable_message_ordering = var.message_ordering

  push_config {
    push_endpoint = "${local.push_url}${local.path == "service" ? var.service_path : "/"}"

    oidc_token {
      service_account_email = google_service_account.invoker.email
      audience              = local.push_url
    }
  }

  # With no policy, a failed message comes back at once.
  retry_policy {
    minimum_backoff = "10s"
    maximum_backoff = "600s"
  }

  dead_letter_policy {
    dead_letter_topic     = google_pubsub_topic.dead_letters.id
    max_delivery_attempts = var.max_delivery_attempts
  }

  # By default, a subscription that is idle for 31 days is deleted.
  expiration_policy {
    ttl = ""
  }

  depends_on = [
    google_cloud_run_v2_service_iam_member.invoke,
    google_service_account_iam_member.mint_tokens,
    google_pubsub_subscription.dead_letters,
    google_pubsub_topic_iam_member.agent_dead_letters,
  ]
}

# To forward a message, Pub/Sub publishes it to the dead letters and then
# acknowledges it on the subscription. Without both grants it does neither.
resource "google_pubsub_topic_iam_member" "agent_dead_letters" {
  count = local.push

  project = var.project_id
  topic   = google_pubsub_topic.dead_letters.name
  role    = "roles/pubsub.publisher"
  member  = local.pubsub_agent
}

resource "google_pubsub_subscription_iam_member" "agent_acknowledge" {
  count = local.push

  project      = var.project_id
  subscription = google_pubsub_subscription.push[0].name
  role         = "roles/pubsub.subscriber"
  member       = local.pubsub_agent

  # A new subscription of the same name starts with no grants.
  lifecycle {
    replace_triggered_by = [google_pubsub_subscription.push[count.index].id]
  }
}
