variable "project_id" {
  description = "The project of the job or service, and of everything made here."
  type        = string
}

variable "region" {
  description = "The region of the job or service."
  type        = string
}

variable "name" {
  description = "The prefix of every resource's name."
  type        = string

  validation {
    # A service account's id holds 30 characters, and the longest suffix takes 9.
    condition     = can(regex("^[a-z][a-z0-9-]{0,19}[a-z0-9]$", var.name))
    error_message = "name takes 2 to 21 lower-case letters, digits and inner hyphens, and starts with a letter."
  }
}

variable "topic" {
  description = "The existing topic: its id, or projects/PROJECT/topics/ID."
  type        = string

  validation {
    condition     = can(regex("^(projects/[^/]+/topics/)?[^/]+$", var.topic))
    error_message = "topic is an id or projects/PROJECT/topics/ID."
  }
}

variable "labels" {
  description = "Labels for every resource that takes them."
  type        = map(string)
  default     = {}
}

# The target

variable "job_name" {
  description = "The existing Cloud Run job to start for each message. Set this or service_name."
  type        = string
  default     = null

  validation {
    condition     = (var.job_name == null) != (var.service_name == null)
    error_message = "Set exactly one of job_name and service_name."
  }
}

variable "service_name" {
  description = "The existing Cloud Run service to push each message to. Set this or job_name."
  type        = string
  default     = null
}

variable "service_path" {
  description = "The path on the service that takes the pushes."
  type        = string
  default     = "/"

  validation {
    condition     = startswith(var.service_path, "/")
    error_message = "service_path starts with a slash."
  }
}

variable "job_via" {
  description = "What starts the job: \"adapter\" (examples/service), or \"workflow\" (Eventarc and Workflows, with weaker guarantees)."
  type        = string
  default     = "adapter"

  validation {
    condition     = contains(["adapter", "workflow"], var.job_via)
    error_message = "job_via is \"adapter\" or \"workflow\"."
  }
}

# Delivery

variable "ack_deadline_seconds" {
  description = "How long Pub/Sub waits for an answer. The adapter is told the same number."
  type        = number
  default     = 120

  validation {
    condition     = contains(range(10, 601), var.ack_deadline_seconds)
    error_message = "ack_deadline_seconds is a whole number from 10 to 600."
  }
}

variable "max_delivery_attempts" {
  description = "Deliveries of a message, 10 to 600 seconds apart, before Pub/Sub moves it to the dead letters."
  type        = number
  default     = 20

  validation {
    condition     = contains(range(5, 101), var.max_delivery_attempts)
    error_message = "max_delivery_attempts is a whole number from 5 to 100."
  }
}

variable "message_ordering" {
  description = "Whether messages with one ordering key are pushed one at a time, in order."
  type        = bool
  default     = false

  validation {
    condition     = !(var.message_ordering && var.job_name != null && var.job_via == "workflow")
    error_message = "Eventarc does not keep messages in order: use job_via = \"adapter\"."
  }
}

variable "notification_channels" {
  description = "Full names of Cloud Monitoring channels. With none, no alert is made."
  type        = list(string)
  default     = []
}

variable "unacked_message_age_threshold" {
  description = "The age in seconds of the oldest unacknowledged message at which to alert."
  type        = number
  default     = 600

  validation {
    condition     = var.unacked_message_age_threshold > 0
    error_message = "unacked_message_age_threshold is a positive number of seconds."
  }
}

# The adapter

variable "adapter_image" {
  description = "The image of examples/service. The adapter path needs it."
  type        = string
  default     = null

  validation {
    condition     = var.adapter_image != null || var.job_name == null || var.job_via != "adapter"
    error_message = "A job needs adapter_image, or else job_via = \"workflow\"."
  }
}

variable "adapter_limits" {
  description = "The adapter's size. runs_per_minute is its share of the region's quota, split evenly between its instances."
  type = object({
    max_instances   = optional(number, 1)
    concurrency     = optional(number, 80)
    memory          = optional(string, "1Gi")
    runs_per_minute = optional(number, 180)
  })
  default = {}

  validation {
    # A share that rounded down to 0 would turn pacing off.
    condition     = var.adapter_limits.max_instances >= 1 && var.adapter_limits.runs_per_minute >= var.adapter_limits.max_instances
    error_message = "adapter_limits needs at least one instance, and at least one run a minute for each."
  }
}

variable "fixed_job" {
  description = "Whether every message starts job_name as it is. If false, a message names the job in its job_name attribute and may set job_args."
  type        = bool
  default     = true
}

variable "routes" {
  description = "The text of the adapter's routes file, for batching and, with fixed_job = false, for ceilings on overrides."
  type        = string
  default     = null

  validation {
    condition     = var.routes == null || (var.job_name != null && var.job_via == "adapter")
    error_message = "Only the adapter reads routes."
  }
}

variable "claim_store" {
  description = "Where the adapter's instances remember messages: \"bucket\" (made here), or \"datastore\" (the project's default database, in Datastore mode)."
  type        = string
  default     = "bucket"

  validation {
    condition     = contains(["bucket", "datastore"], var.claim_store)
    error_message = "claim_store is \"bucket\" or \"datastore\"."
  }
}

variable "payloads" {
  description = "Makes a bucket for batches and for messages too large for the environment. Set it only if the job follows PUBSUB_PAYLOAD_URL, as jobenv does."
  type = object({
    job_service_account = string # The address of the account that the job runs as.
    retention_days      = optional(number, 30)
  })
  default = null

  validation {
    condition     = var.payloads == null || (var.job_name != null && var.job_via == "adapter")
    error_message = "Only the adapter stores payloads."
  }

  validation {
    condition     = try(var.payloads.retention_days >= 1, true)
    error_message = "payloads.retention_days is at least 1."
  }
}
