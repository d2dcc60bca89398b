# The workflow path: no service to run, and weaker guarantees than the adapter's.

resource "google_workflows_workflow" "start_job" {
  count = local.workflow

  project             = var.project_id
  region              = var.region
  name                = "${var.name}-start-job"
  labels              = var.labels
  service_account     = google_service_account.starter[0].email
  source_contents     = file("${path.module}/workflow.yaml")
  deletion_protection = false

  user_env_vars = {
    JOB               = "projects/${var.project_id}/locations/${var.region}/jobs/${var.job_name}"
    DEAD_LETTER_TOPIC = "projects/${var.project_id}/topics/${google_pubsub_topic.dead_letters.name}"
  }

  depends_on = [
    google_cloud_run_v2_job_iam_member.run,
    google_pubsub_topic_iam_member.starter_dead_letters,
  ]
}

# Workflows has no grant for one workflow.
resource "google_project_iam_member" "invoke_workflows" {
  count = local.workflow

  project = var.project_id
  role    = "roles/workflows.invoker"
  member  = google_service_account.invoker.member
}

resource "google_eventarc_trigger" "workflow" {
  count = local.workflow

  project         = var.project_id
  location        = var.region
  name            = var.name
  labels          = var.labels
  service_account = google_service_account.invoker.email

  matching_criteria {
    attribute = "type"
    value     = "google.cloud.pubsub.topic.v1.messagePublished"
  }

  transport {
    pubsub {
      topic = local.topic
    }
  }

  destination {
    workflow = google_workflows_workflow.start_job[0].id
  }

  depends_on = [
    google_project_iam_member.invoke_workflows,
    google_service_account_iam_member.mint_tokens,
  ]

  lifecycle {
    precondition {
      condition     = startswith(local.topic, "projects/${var.project_id}/")
      error_message = "Eventarc needs the topic in the trigger's own project: use job_via = \"adapter\"."
    }
  }
}
