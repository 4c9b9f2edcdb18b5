# Hands an existing Auto Scaling group to penstock. Destroying this hands it back.
#
# Where Terraform also manages the group, leave `desired_capacity` unset there, or each apply
# resets it, and add `lifecycle { ignore_changes = [tag] }`, or each apply removes these tags.

terraform {
  required_version = ">= 1.5"

  required_providers {
    aws = {
      source  = "registry.terraform.io/hashicorp/aws"
      version = ">= 5.0"
    }
  }
}

locals {
  settings = {
    queues    = join(" ", var.queues)
    workers   = var.instance_role == null ? "plain" : "agent"
    slots     = var.slots
    max-drain = "${var.max_drain_hours}h"
    mode      = var.mode
  }
}

resource "aws_autoscaling_group_tag" "setting" {
  for_each               = { for name, value in local.settings : name => value if value != null }
  autoscaling_group_name = var.group

  tag {
    key                 = "penstock:${each.key}"
    value               = each.value
    propagate_at_launch = false
  }
}

# This tag opts the group in, so it goes on after the settings and comes off before them.
resource "aws_autoscaling_group_tag" "stack" {
  autoscaling_group_name = var.group
  depends_on             = [aws_autoscaling_group_tag.setting, aws_iam_role_policy_attachment.agent]

  tag {
    key                 = "penstock:stack"
    value               = var.stack
    propagate_at_launch = false
  }
}

resource "aws_autoscaling_lifecycle_hook" "drain" {
  name                   = "penstock"
  autoscaling_group_name = var.group
  lifecycle_transition   = "autoscaling:EC2_INSTANCE_TERMINATING"
  default_result         = "CONTINUE"
  # How long a busy instance survives with penstock down. AWS caps a drain at 100 times this.
  heartbeat_timeout = 3600
  # On a group that is not tagged yet, nothing would answer the hook.
  depends_on = [aws_autoscaling_group_tag.stack]
}

data "aws_cloudformation_export" "agent_policy" {
  count = var.instance_role == null ? 0 : 1
  name  = "${var.stack}-AgentPolicy"
}

resource "aws_iam_role_policy_attachment" "agent" {
  count      = var.instance_role == null ? 0 : 1
  role       = var.instance_role
  policy_arn = data.aws_cloudformation_export.agent_policy[0].value
}
