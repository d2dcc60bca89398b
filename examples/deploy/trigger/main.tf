# Connects a topic to Cloud Run by one of three paths:
#
#   service   topic -> push subscription -> your service
#   adapter   topic -> push subscription -> examples/service -> your job
#   workflow  topic -> Eventarc -> workflow -> your job
#
# On each path, a message that cannot be handled goes to the dead letters.

data "google_project" "this" {
  project_id = var.project_id
}

locals {
  path = var.job_name == null ? "service" : var.job_via

  # Counts for the resources of each path.
  adapter  = local.path == "adapter" ? 1 : 0
  workflow = local.path == "workflow" ? 1 : 0
  push     = 1 - local.workflow

  topic        = strcontains(var.topic, "/") ? var.topic : "projects/${var.project_id}/topics/${var.topic}"
  pubsub_agent = "serviceAccount:service-${data.google_project.this.number}@gcp-sa-pubsub.iam.gserviceaccount.com"
}

resource "google_pubsub_topic" "dead_letters" {
  project = var.project_id
  name    = "${var.name}-dead-letters"
  labels  = var.labels
}

# A topic with no subscription discards what it is sent.
resource "google_pubsub_subscription" "dead_letters" {
  project                    = var.project_id
  name                       = "${var.name}-dead-letters"
  topic                      = google_pubsub_topic.dead_letters.id
  labels                     = var.labels
  ack_deadline_seconds       = 60
  message_retention_duration = "${31 * 24 * 3600}s"

  expiration_policy {
    ttl = "" # Never.
  }
}

# The identity that Pub/Sub or Eventarc calls the target with.
resource "google_service_account" "invoker" {
  project      = var.project_id
  account_id   = "${var.name}-invoker"
  display_name = "Delivers the messages of ${var.name}"
}

# Older projects do not give Pub/Sub the right to mint the invoker's tokens.
resource "google_service_account_iam_member" "mint_tokens" {
  service_account_id = google_service_account.invoker.name
  role               = "roles/iam.serviceAccountTokenCreator"
  member             = local.pubsub_agent
}

# The identity of the adapter or the workflow.
resource "google_service_account" "starter" {
  count = local.adapter + local.workflow

  project      = var.project_id
  account_id   = "${var.name}-starter"
  display_name = "Starts the job of ${var.name}"
}

# The message travels in overrides, which roles/run.invoker may not set.
resource "google_cloud_run_v2_job_iam_member" "run" {
  count = local.adapter + local.workflow

  project  = var.project_id
  location = var.region
  name     = var.job_name
  role     = "roles/run.jobsExecutorWithOverrides"
  member   = google_service_account.starter[0].member
}

resource "google_pubsub_topic_iam_member" "starter_dead_letters" {
  count = local.adapter + local.workflow

  project = var.project_id
  topic   = google_pubsub_topic.dead_letters.name
  role    = "roles/pubsub.publisher"
  member  = google_service_account.starter[0].member

  # Nothing may publish there before a subscription keeps it.
  depends_on = [google_pubsub_subscription.dead_letters]
}
