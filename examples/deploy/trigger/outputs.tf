output "path" {
  description = "The path that was made: service, adapter or workflow."
  value       = local.path
}

output "push_subscription" {
  description = "The push subscription, as a whole resource. Null on the workflow path."
  value       = one(google_pubsub_subscription.push)
}

output "dead_letter_topic" {
  description = "The full name of the dead-letter topic."
  value       = google_pubsub_topic.dead_letters.id
}

output "dead_letter_subscription" {
  description = "The full name of the subscription that keeps the dead letters."
  value       = google_pubsub_subscription.dead_letters.id
}

output "invoker_service_account" {
  description = "The address in the tokens of pushes."
  value       = google_service_account.invoker.email
}

output "starter_service_account" {
  description = "The address of the adapter's or workflow's account, for grants on further jobs. Null on the service path."
  value       = one(google_service_account.starter[*].email)
}
