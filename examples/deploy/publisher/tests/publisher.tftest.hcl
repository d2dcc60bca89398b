mock_provider "google" {
  mock_data "google_project" {
    defaults = { number = "1234" }
  }
  mock_data "google_storage_project_service_account" {
    defaults = { email_address = "storage-agent@example.com" }
  }
  mock_resource "google_service_account" {
    defaults = {
      name   = "projects/acme/serviceAccounts/another@acme.iam.gserviceaccount.com"
      email  = "another@acme.iam.gserviceaccount.com"
      member = "serviceAccount:another@acme.iam.gserviceaccount.com"
    }
  }
  mock_resource "google_secret_manager_secret_version" {
    defaults = { version = "7" }
  }
}

override_resource {
  target = google_service_account.publisher
  values = { email = "records@example.com", member = "serviceAccount:records@example.com" }
}

override_resource {
  target = google_pubsub_topic.files
  values = { id = "projects/acme/topics/people-files" }
}

variables {
  project_id    = "acme"
  region        = "europe-west1"
  name          = "people"
  image         = "function"
  source_bucket = "exports"
  config        = "topic: {id: rows}\nstate: {type: gcs, bucket: people-state, property: id}"
}

run "a_new_file_reaches_the_function" {
  command = plan

  assert {
    condition = (
      google_storage_notification.files.bucket == "exports" &&
      google_storage_notification.files.topic == "projects/acme/topics/people-files" &&
      google_storage_notification.files.event_types == toset(["OBJECT_FINALIZE"]) &&
      google_storage_notification.files.payload_format == "JSON_API_V1"
    )
    error_message = "The bucket must announce finished objects, with their creation times."
  }
  assert {
    condition = (
      google_pubsub_topic_iam_member.announce.topic == "people-files" &&
      google_pubsub_topic_iam_member.announce.role == "roles/pubsub.publisher" &&
      google_pubsub_topic_iam_member.announce.member == "serviceAccount:storage-agent@example.com"
    )
    error_message = "Cloud Storage's agent must be able to publish the events."
  }
  assert {
    condition = (
      module.trigger.push_subscription.topic == "projects/acme/topics/people-files" &&
      module.trigger.push_subscription.push_config[0].push_endpoint == "https://people-1234.europe-west1.run.app/projects/acme/topics/people-files"
    )
    error_message = "The events must be pushed to the function."
  }
  assert {
    condition = (
      module.trigger.push_subscription.ack_deadline_seconds == 600 &&
      google_cloud_run_v2_service.publisher.template[0].timeout == "600s" &&
      module.trigger.push_subscription.dead_letter_policy[0].max_delivery_attempts == 100
    )
    error_message = "A file must get the longest attempts, and the most."
  }
  assert {
    condition = { for env in google_cloud_run_v2_service.publisher.template[0].containers[0].env : env.name => env.value } == {
      FUNCTION_TARGET      = "PublishFile"
      CONFIG               = "/config/config.yaml"
      GOOGLE_CLOUD_PROJECT = "acme"
    }
    error_message = "The function's settings are wrong."
  }
  assert {
    condition = (
      google_secret_manager_secret_version.config.secret_data == var.config &&
      google_cloud_run_v2_service.publisher.template[0].containers[0].volume_mounts[0].mount_path == "/config" &&
      google_cloud_run_v2_service.publisher.template[0].volumes[0].secret[0].items[0].path == "config.yaml" &&
      google_cloud_run_v2_service.publisher.template[0].volumes[0].secret[0].items[0].version == "7"
    )
    error_message = "This version of the config must be mounted where CONFIG points."
  }
  assert {
    condition = google_cloud_run_v2_service.publisher.template[0].service_account == "records@example.com" && [
      for grant in [
        google_storage_bucket_iam_member.read_files,
        google_storage_bucket_iam_member.ledger[0],
        google_pubsub_topic_iam_member.publish,
        google_secret_manager_secret_iam_member.config,
      ] : "${grant.role} ${try(grant.bucket, grant.topic, grant.secret_id)}" if grant.member == "serviceAccount:records@example.com"
      ] == [
      "roles/storage.objectViewer exports",
      "roles/storage.objectUser people-state",
      "roles/pubsub.publisher rows",
      "roles/secretmanager.secretAccessor people-config",
    ]
    error_message = "The function's account must read files and config, keep the ledger, and publish."
  }
  assert {
    condition     = length(google_storage_bucket.ledger[0].lifecycle_rule) == 0 && !google_storage_bucket.ledger[0].force_destroy
    error_message = "Nothing may delete the ledger."
  }
  assert {
    condition     = output.topic == "projects/acme/topics/rows" && length(google_pubsub_topic.records) == 1 && length(google_project_iam_member.datastore_ledger) == 0
    error_message = "The config's topic must be made, with no grant on the project."
  }
}

run "datastore_state_and_an_existing_topic" {
  command = plan

  variables {
    config       = "topic: {id: rows, project_id: hub}\nstate: {type: datastore, kind: People, property: id}"
    create_topic = false
  }

  assert {
    condition     = google_project_iam_member.datastore_ledger[0].role == "roles/datastore.user" && google_project_iam_member.datastore_ledger[0].project == "acme" && length(google_storage_bucket.ledger) == 0
    error_message = "Datastore state needs its role in the publisher's project, and no bucket."
  }
  assert {
    condition     = length(google_pubsub_topic.records) == 0 && google_pubsub_topic_iam_member.publish.project == "hub"
    error_message = "An existing topic gets only a grant, in its own project."
  }
}

run "topic_and_state_in_other_projects" {
  command = plan

  variables {
    config = "topic: {id: projects/hub/topics/rows}\nstate: {type: datastore, project_id: vault, kind: People, property: id}"
  }

  assert {
    condition     = output.topic == "projects/hub/topics/rows" && google_project_iam_member.datastore_ledger[0].project == "vault"
    error_message = "A full topic name and state.project_id must be followed."
  }
}

run "local_state_moves_to_a_bucket" {
  command = plan

  variables {
    config = "topic: {id: rows}\nstate: {type: file, path: state, property: id}"
  }

  assert {
    condition = (
      output.ledger_bucket == "acme-people-ledger" &&
      [for env in google_cloud_run_v2_service.publisher.template[0].containers[0].env : env.value if env.name == "STATE_URL"] == ["gs://acme-people-ledger/ledger"]
    )
    error_message = "A ledger on an instance's disk would be lost."
  }
}

run "no_state" {
  command = plan

  variables {
    config = "topic: {id: rows}"
  }

  assert {
    condition = (
      length(google_storage_bucket.ledger) + length(google_project_iam_member.datastore_ledger) == 0 &&
      !contains([for env in google_cloud_run_v2_service.publisher.template[0].containers[0].env : env.name], "STATE_URL")
    )
    error_message = "With no state section nothing is kept."
  }
}

run "ledger_in_the_source_bucket_is_refused" {
  command = plan

  variables {
    config = "topic: {id: rows}\nstate: {type: gcs, bucket: exports, property: id}"
  }

  expect_failures = [google_storage_bucket.ledger]
}

run "config_with_no_topic_is_refused" {
  command = plan

  variables {
    config = "state: {type: memory}"
  }

  expect_failures = [var.config]
}
