output "topic" {
  description = "The full name of the topic that records are published to."
  value       = "projects/${local.topic_project}/topics/${local.topic_id}"
}

output "service_account" {
  description = "The address of the account that the publisher runs as."
  value       = google_service_account.publisher.email
}

output "ledger_bucket" {
  description = "The name of the bucket that holds the ledger, if one does."
  value       = one(google_storage_bucket.ledger[*].name)
}

output "dead_letter_subscription" {
  description = "The full name of the subscription that keeps the events of files that never finished."
  value       = module.trigger.dead_letter_subscription
}
