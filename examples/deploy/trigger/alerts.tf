locals {
  subscription = basename(one(concat(
    google_pubsub_subscription.push[*].name,
    [for trigger in google_eventarc_trigger.workflow : trigger.transport[0].pubsub[0].subscription],
  )))

  alerts = {
    unacked = {
      title        = "messages are waiting"
      subscription = local.subscription
      metric       = "oldest_unacked_message_age"
      threshold    = var.unacked_message_age_threshold
      advice       = "A message has gone unacknowledged for more than ${var.unacked_message_age_threshold} seconds. The target is failing, throttled or unreachable: read its logs."
    }
    # A dead letter is acknowledged, so the first alert does not see it.
    dead_letters = {
      title        = "dead letters"
      subscription = google_pubsub_subscription.dead_letters.name
      metric       = "num_undelivered_messages"
      threshold    = 0
      advice       = "Messages that could not be handled are kept for 31 days. Fix the cause and replay them."
    }
  }
}

resource "google_monitoring_alert_policy" "this" {
  for_each = { for key, alert in local.alerts : key => alert if length(var.notification_channels) > 0 }

  project               = var.project_id
  display_name          = "${var.name}: ${each.value.title}"
  combiner              = "OR"
  notification_channels = var.notification_channels
  user_labels           = var.labels

  conditions {
    display_name = "${each.value.metric} above ${each.value.threshold}"

    condition_threshold {
      filter = join(" AND ", [
        "resource.type = \"pubsub_subscription\"",
        "resource.labels.subscription_id = \"${each.value.subscription}\"",
        "metric.type = \"pubsub.googleapis.com/subscription/${each.value.metric}\"",
      ])
      comparison      = "COMPARISON_GT"
      threshold_value = each.value.threshold
      duration        = "60s"

      aggregations {
        alignment_period   = "60s"
        per_series_aligner = "ALIGN_MAX"
      }
    }
  }

  documentation {
    content   = each.value.advice
    mime_type = "text/markdown"
  }
}
