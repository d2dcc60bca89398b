variable "project_id" {
  description = "The project of the source bucket, and of everything made here."
  type        = string
}

variable "region" {
  description = "The region to run the publisher in."
  type        = string
}

variable "name" {
  description = "The name of the service, and the prefix of every other resource's: 2 to 21 characters."
  type        = string
}

variable "image" {
  description = "The image of examples/function/cmd."
  type        = string
}

variable "config" {
  description = "The text of the publisher's config.yaml. Its topic and state sections decide what is made."
  type        = string

  validation {
    condition     = can(regex("^(projects/[^/]+/topics/)?[^/]+$", yamldecode(var.config).topic.id))
    error_message = "config is YAML in which topic.id is a topic's id or full name."
  }
}

variable "source_bucket" {
  description = "The name of the existing bucket that files arrive in."
  type        = string
}

variable "object_prefix" {
  description = "If set, only objects whose names start with it are announced."
  type        = string
  default     = null
}

variable "create_topic" {
  description = "Whether to make the config's topic. Set it to false if the topic exists."
  type        = bool
  default     = true
}

variable "limits" {
  description = "The size of the publisher. An instance reads one file at a time."
  type = object({
    cpu           = optional(string, "2")
    memory        = optional(string, "1Gi")
    max_instances = optional(number, 3)
  })
  default = {}
}

variable "notification_channels" {
  description = "Full names of Cloud Monitoring channels. With none, no alert is made."
  type        = list(string)
  default     = []
}

variable "unacked_message_age_threshold" {
  description = "The age in seconds of the oldest unfinished file at which to alert. One attempt may take 600."
  type        = number
  default     = 1800
}

variable "labels" {
  description = "Labels for every resource that takes them."
  type        = map(string)
  default     = {}
}
