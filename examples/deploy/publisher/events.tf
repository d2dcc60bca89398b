# The bucket's events come through a subscription of our own. An Eventarc
# trigger would own that subscription, and offers no setting for its ack
# deadline or its dead letters.

resource "google_pubsub_topic" "files" {
  project = var.project_id
  name    = "${var.name}-files"
  labels  = var.labels
}

data "google_storage_project_service_account" "this" {
  project = var.project_id
}

resource "google_pubsub_topic_iam_member" "announce" {
  project = var.project_id
  topic   = google_pubsub_topic.files.name
  role    = "roles/pubsub.publisher"
  member  = "serviceAccount:${data.google_storage_project_service_account.this.email_address}"
}

module "trigger" {
  source = "../trigger"

  project_id   = var.project_id
  region       = var.region
  name         = var.name
  labels       = var.labels
  topic        = google_pubsub_topic.files.name
  service_name = google_cloud_run_v2_service.publisher.name
  # The Functions Framework makes a CloudEvent of a push, with the path as its topic.
  service_path = "/projects/${var.project_id}/topics/${google_pubsub_topic.files.name}"

  ack_deadline_seconds = local.attempt_seconds
  # A file that waits its turn behind others uses up attempts too.
  max_delivery_attempts = 100

  notification_channels         = var.notification_channels
  unacked_message_age_threshold = var.unacked_message_age_threshold
}

resource "google_storage_notification" "files" {
  bucket             = var.source_bucket
  topic              = google_pubsub_topic.files.id
  event_types        = ["OBJECT_FINALIZE"]
  payload_format     = "JSON_API_V1"
  object_name_prefix = var.object_prefix

  # An event published before the subscription exists would be lost.
  depends_on = [google_pubsub_topic_iam_member.announce, module.trigger]
}
