# Where the ledger lives, by the config's state.type:
#
#   no state section   nowhere
#   datastore          the default database of this project, or of state.project_id
#   gcs                the bucket that the config names, made here
#   anything else      would die with the instance, so STATE_URL moves it to a
#                      bucket made here

locals {
  state_type = try(local.config.state, null) == null ? "none" : try(local.config.state.type, "unset")

  ledger_buckets = contains(["none", "datastore"], local.state_type) ? 0 : 1
  ledger_bucket  = local.state_type == "gcs" ? try(local.config.state.bucket, "") : "${var.project_id}-${var.name}-ledger"
  state_url      = local.ledger_buckets == 1 && local.state_type != "gcs" ? "gs://${local.ledger_bucket}/ledger" : null
}

# No lifecycle rule belongs here: a shard that has not changed for years is
# still part of the ledger. The publisher removes the dead ones itself.
resource "google_storage_bucket" "ledger" {
  count = local.ledger_buckets

  project                     = var.project_id
  name                        = local.ledger_bucket
  location                    = var.region
  labels                      = var.labels
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"
  force_destroy               = false

  lifecycle {
    precondition {
      condition     = !contains(["", var.source_bucket], local.ledger_bucket)
      error_message = "state.bucket must name a new bucket, apart from source_bucket, so that no rule or clean-up meant for files reaches the ledger."
    }
  }
}

resource "google_storage_bucket_iam_member" "ledger" {
  count = local.ledger_buckets

  bucket = google_storage_bucket.ledger[0].name
  role   = "roles/storage.objectUser"
  member = google_service_account.publisher.member
}

# Datastore has no grant for one kind.
resource "google_project_iam_member" "datastore_ledger" {
  count = local.state_type == "datastore" ? 1 : 0

  project = try(coalesce(local.config.state.project_id), var.project_id)
  role    = "roles/datastore.user"
  member  = google_service_account.publisher.member
}
