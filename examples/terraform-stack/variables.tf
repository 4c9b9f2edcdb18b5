variable "release" {
  description = "A folder that holds one release's template.json and zip files."
  type        = string
}

variable "name" {
  description = "The stack's name, which each fleet's penstock:stack tag gives."
  type        = string
  default     = "penstock"

  validation {
    condition     = can(regex("^[A-Za-z][A-Za-z0-9-]{2,48}$", var.name))
    error_message = "Give 3 to 49 letters, digits and dashes, and start with a letter."
  }
}

variable "parameters" {
  description = "The template's parameters, such as Parts, AlarmTopic and PermissionsBoundary."
  type        = map(string)
  default     = {}
}

variable "tags" {
  description = "Tags for the stack, what it holds, and the bucket of code."
  type        = map(string)
  default     = {}
}
