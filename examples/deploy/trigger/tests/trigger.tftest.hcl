mock_provider "google" {
  mock_data "google_project" {
    defaults = { number = "1234" }
  }
  mock_resource "google_service_account" {
    defaults = { email = "starter@example.com", member = "serviceAccount:starter@example.com" }
  }
  mock_resource "google_pubsub_topic" {
    defaults = { id = "projects/acme/topics/orders-dead-letters" }
  }
  mock_resource "google_secret_manager_secret_version" {
    defaults = { version = "7" }
  }
  mock_resource "google_workflows_workflow" {
    defaults = { id = "projects/acme/locations/europe-west1/workflows/orders-start-job" }
  }
}

override_resource {
  target = google_service_account.invoker
  values = {
    name   = "projects/acme/serviceAccounts/invoker@acme.iam.gserviceaccount.com"
    email  = "invoker@example.com"
    member = "serviceAccount:invoker@example.com"
  }
}

variables {
  project_id = "acme"
  region     = "europe-west1"
  name       = "orders"
  topic      = "placed"
}

run "service" {
  command = plan

  variables {
    service_name = "shop"
    service_path = "/events"
    topic        = "projects/hub/topics/placed"
  }

  assert {
    condition = (
      output.path == "service" &&
      output.push_subscription.topic == "projects/hub/topics/placed" &&
      output.push_subscription.push_config[0].push_endpoint == "https://shop-1234.europe-west1.run.app/events"
    )
    error_message = "The topic must be pushed straight to the service."
  }
  assert {
    condition = (
      output.push_subscription.push_config[0].oidc_token[0].service_account_email == "invoker@example.com" &&
      output.push_subscription.push_config[0].oidc_token[0].audience == "https://shop-1234.europe-west1.run.app" &&
      google_cloud_run_v2_service_iam_member.invoke[0].name == "shop" &&
      google_cloud_run_v2_service_iam_member.invoke[0].role == "roles/run.invoker" &&
      google_cloud_run_v2_service_iam_member.invoke[0].member == "serviceAccount:invoker@example.com"
    )
    error_message = "Pushes must carry a token that the service accepts."
  }
  assert {
    condition = [
      for grant in [
        google_service_account_iam_member.mint_tokens,
        google_pubsub_topic_iam_member.agent_dead_letters[0],
        google_pubsub_subscription_iam_member.agent_acknowledge[0],
      ] : "${grant.role} ${try(basename(grant.service_account_id), grant.topic, grant.subscription)}"
      if grant.member == "serviceAccount:service-1234@gcp-sa-pubsub.iam.gserviceaccount.com"
      ] == [
      "roles/iam.serviceAccountTokenCreator invoker@acme.iam.gserviceaccount.com",
      "roles/pubsub.publisher orders-dead-letters",
      "roles/pubsub.subscriber orders-push",
    ]
    error_message = "Pub/Sub's agent must be able to mint tokens and to forward dead letters."
  }
  assert {
    condition = (
      output.push_subscription.retry_policy[0].minimum_backoff == "10s" &&
      output.push_subscription.dead_letter_policy[0].dead_letter_topic == "projects/acme/topics/orders-dead-letters" &&
      google_pubsub_subscription.dead_letters.topic == "projects/acme/topics/orders-dead-letters"
    )
    error_message = "A failed message must be retried with backoff, and then kept."
  }
  assert {
    condition     = output.push_subscription.expiration_policy[0].ttl == "" && google_pubsub_subscription.dead_letters.expiration_policy[0].ttl == ""
    error_message = "No subscription may expire."
  }
  assert {
    condition = 0 == sum([for made in [
      google_service_account.starter, google_cloud_run_v2_service.adapter, google_storage_bucket.adapter,
      google_eventarc_trigger.workflow, google_monitoring_alert_policy.this,
    ] : length(made)])
    error_message = "The service path needs nothing of the other paths, and no alert without a channel."
  }
}

run "adapter" {
  command = plan

  variables {
    job_name             = "invoice"
    adapter_image        = "adapter"
    ack_deadline_seconds = 90
  }

  assert {
    condition = (
      output.path == "adapter" &&
      output.push_subscription.topic == "projects/acme/topics/placed" &&
      output.push_subscription.push_config[0].push_endpoint == "https://orders-adapter-1234.europe-west1.run.app/" &&
      output.push_subscription.ack_deadline_seconds == 90 &&
      google_cloud_run_v2_service_iam_member.invoke[0].name == "orders-adapter"
    )
    error_message = "The topic must be pushed to the adapter."
  }
  assert {
    condition = { for env in google_cloud_run_v2_service.adapter[0].template[0].containers[0].env : env.name => env.value } == {
      PROJECT_ID        = "acme"
      DEFAULT_REGION    = "europe-west1"
      JOB_NAME          = "invoice"
      ACK_DEADLINE      = "90s"
      DEAD_LETTER_TOPIC = output.push_subscription.dead_letter_policy[0].dead_letter_topic
      RUNS_PER_MINUTE   = "180"
      STATE_URL         = "gs://acme-orders-claims/claims"
    }
    error_message = "The adapter's settings are wrong."
  }
  assert {
    condition = google_cloud_run_v2_service.adapter[0].template[0].service_account == "starter@example.com" && [
      for grant in [
        google_cloud_run_v2_job_iam_member.run[0],
        google_cloud_run_v2_job_iam_member.list_executions[0],
        google_pubsub_topic_iam_member.starter_dead_letters[0],
        google_storage_bucket_iam_member.adapter["claims"],
      ] : "${grant.role} ${try(grant.name, grant.topic, grant.bucket)}" if grant.member == "serviceAccount:starter@example.com"
      ] == [
      "roles/run.jobsExecutorWithOverrides invoice",
      "roles/run.viewer invoice",
      "roles/pubsub.publisher orders-dead-letters",
      "roles/storage.objectUser acme-orders-claims",
    ]
    error_message = "The adapter must run the job with overrides, list its executions, keep rejects and write claims."
  }
  assert {
    condition     = keys(google_storage_bucket.adapter) == ["claims"] && one(google_storage_bucket.adapter["claims"].lifecycle_rule[0].condition).age >= 2
    error_message = "There must be one bucket, whose claims outlive the 24-hour window."
  }
  assert {
    condition     = length(google_project_iam_member.datastore_claims) + length(google_project_iam_member.invoke_workflows) == 0
    error_message = "By default nothing is granted on the project."
  }
}

run "adapter_with_every_option" {
  command = plan

  variables {
    job_name              = "invoice"
    adapter_image         = "adapter"
    adapter_limits        = { max_instances = 4, runs_per_minute = 150 }
    fixed_job             = false
    routes                = "routes: [{job: invoice}]"
    claim_store           = "datastore"
    payloads              = { job_service_account = "job@example.com" }
    notification_channels = ["projects/acme/notificationChannels/1"]
  }

  assert {
    condition = { for env in google_cloud_run_v2_service.adapter[0].template[0].containers[0].env : env.name => env.value } == {
      PROJECT_ID        = "acme"
      DEFAULT_REGION    = "europe-west1"
      ACK_DEADLINE      = "120s"
      DEAD_LETTER_TOPIC = "projects/acme/topics/orders-dead-letters"
      RUNS_PER_MINUTE   = "37"
      STATE_URL         = "datastore://acme/orders-claims"
      PAYLOAD_URL       = "gs://acme-orders-payloads/payloads"
      ROUTES            = "/config/routes.yaml"
    }
    error_message = "The adapter's settings are wrong."
  }
  assert {
    condition = (
      google_storage_bucket_iam_member.job_payloads[0].bucket == "acme-orders-payloads" &&
      google_storage_bucket_iam_member.job_payloads[0].role == "roles/storage.objectViewer" &&
      google_storage_bucket_iam_member.job_payloads[0].member == "serviceAccount:job@example.com" &&
      google_storage_bucket_iam_member.adapter["payloads"].role == "roles/storage.objectCreator" &&
      google_storage_bucket_iam_member.adapter["payloads"].member == "serviceAccount:starter@example.com"
    )
    error_message = "The adapter must write payloads, and the job read them."
  }
  assert {
    condition     = one(google_storage_bucket.adapter["payloads"].lifecycle_rule[0].condition).age == 30 && !google_storage_bucket.adapter["payloads"].force_destroy
    error_message = "Only age may remove a payload."
  }
  assert {
    condition     = keys(google_storage_bucket.adapter) == ["payloads"] && google_project_iam_member.datastore_claims[0].role == "roles/datastore.user"
    error_message = "Claims in Datastore need its role, and no bucket."
  }
  assert {
    condition = (
      google_secret_manager_secret_version.routes[0].secret_data == "routes: [{job: invoice}]" &&
      google_secret_manager_secret_iam_member.routes[0].member == "serviceAccount:starter@example.com" &&
      google_cloud_run_v2_service.adapter[0].template[0].containers[0].volume_mounts[0].mount_path == "/config" &&
      google_cloud_run_v2_service.adapter[0].template[0].volumes[0].secret[0].items[0].path == "routes.yaml"
    )
    error_message = "The routes must be readable where ROUTES points."
  }
  assert {
    condition = (
      google_monitoring_alert_policy.this["unacked"].notification_channels[0] == "projects/acme/notificationChannels/1" &&
      google_monitoring_alert_policy.this["unacked"].conditions[0].condition_threshold[0].threshold_value == 600 &&
      can(regex("\"orders-push\".*/oldest_unacked_message_age\"", google_monitoring_alert_policy.this["unacked"].conditions[0].condition_threshold[0].filter)) &&
      can(regex("\"orders-dead-letters\".*/num_undelivered_messages\"", google_monitoring_alert_policy.this["dead_letters"].conditions[0].condition_threshold[0].filter))
    )
    error_message = "A channel must hear of old messages and of dead letters."
  }
}

run "workflow" {
  command = plan

  variables {
    job_name              = "invoice"
    job_via               = "workflow"
    notification_channels = ["projects/acme/notificationChannels/1"]
  }

  assert {
    condition = (
      output.path == "workflow" &&
      google_eventarc_trigger.workflow[0].transport[0].pubsub[0].topic == "projects/acme/topics/placed" &&
      one(google_eventarc_trigger.workflow[0].matching_criteria).value == "google.cloud.pubsub.topic.v1.messagePublished" &&
      endswith(google_eventarc_trigger.workflow[0].destination[0].workflow, "/workflows/orders-start-job")
    )
    error_message = "Eventarc must carry the topic to the workflow."
  }
  assert {
    condition = (
      google_eventarc_trigger.workflow[0].service_account == "invoker@example.com" &&
      google_project_iam_member.invoke_workflows[0].role == "roles/workflows.invoker" &&
      google_project_iam_member.invoke_workflows[0].member == "serviceAccount:invoker@example.com" &&
      google_workflows_workflow.start_job[0].service_account == "starter@example.com" &&
      google_cloud_run_v2_job_iam_member.run[0].role == "roles/run.jobsExecutorWithOverrides" &&
      google_pubsub_topic_iam_member.starter_dead_letters[0].member == "serviceAccount:starter@example.com"
    )
    error_message = "The trigger must start the workflow, and the workflow run the job and keep failures."
  }
  assert {
    condition = google_workflows_workflow.start_job[0].user_env_vars == tomap({
      JOB               = "projects/acme/locations/europe-west1/jobs/invoice"
      DEAD_LETTER_TOPIC = "projects/acme/topics/orders-dead-letters"
    })
    error_message = "The workflow's settings are wrong."
  }
  assert {
    condition = (
      toset(flatten(regexall("sys.get_env\\(\"(\\w+)\"", google_workflows_workflow.start_job[0].source_contents))) ==
      toset(keys(google_workflows_workflow.start_job[0].user_env_vars))
    )
    error_message = "The workflow must read the settings it is given, and no others."
  }
  assert {
    condition = [
      for env in yamldecode(google_workflows_workflow.start_job[0].source_contents).main.steps[1].start_or_keep.try.steps[0].start.try.args.body.overrides.containerOverrides[0].env : env.name
    ] == ["PUBSUB_MESSAGE", "PUBSUB_ATTRIBUTES", "PUBSUB_MESSAGE_ID", "PUBSUB_PUBLISH_TIME"]
    error_message = "The job must be given the message."
  }
  assert {
    condition     = !can(regex("message\\.(data|attributes)", google_workflows_workflow.start_job[0].source_contents))
    error_message = "Reading a key that a message may lack fails the workflow: use map.get."
  }
  assert {
    condition = strcontains(
      google_monitoring_alert_policy.this["unacked"].conditions[0].condition_threshold[0].filter,
      "\"${basename(google_eventarc_trigger.workflow[0].transport[0].pubsub[0].subscription)}\"",
    )
    error_message = "The alert must watch Eventarc's subscription."
  }
  assert {
    condition     = output.push_subscription == null && length(google_cloud_run_v2_service.adapter) + length(google_storage_bucket.adapter) == 0
    error_message = "The workflow path needs no service, push subscription or bucket."
  }
}

run "two_targets_are_refused" {
  command = plan

  variables {
    job_name      = "invoice"
    service_name  = "shop"
    adapter_image = "adapter"
  }

  expect_failures = [var.job_name]
}

run "no_target_is_refused" {
  command         = plan
  expect_failures = [var.job_name]
}

run "adapter_with_no_image_is_refused" {
  command = plan

  variables {
    job_name = "invoice"
  }

  expect_failures = [var.adapter_image]
}

run "what_a_workflow_cannot_do_is_refused" {
  command = plan

  variables {
    job_name         = "invoice"
    job_via          = "workflow"
    message_ordering = true
    payloads         = { job_service_account = "job@example.com" }
  }

  expect_failures = [var.message_ordering, var.payloads]
}

run "workflow_on_another_projects_topic_is_refused" {
  command = plan

  variables {
    job_name = "invoice"
    job_via  = "workflow"
    topic    = "projects/hub/topics/placed"
  }

  expect_failures = [google_eventarc_trigger.workflow]
}
