# Deploys a release of penstock. The release's own template says what the stack holds, so this
# module only uploads the files and asks CloudFormation to deploy them.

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
  template = "${var.release}/template.json"
  s3_host  = trimprefix(aws_s3_bucket.code.bucket_regional_domain_name, "${aws_s3_bucket.code.id}.")
}

resource "aws_s3_bucket" "code" {
  bucket_prefix = "penstock-code-"
  tags          = var.tags
}

resource "aws_s3_object" "function" {
  for_each = fileset(var.release, "*.zip")
  bucket   = aws_s3_bucket.code.id
  key      = "penstock/${each.key}"
  source   = "${var.release}/${each.key}"

  # An upgrade that fails needs the old zips to roll back.
  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_s3_object" "template" {
  bucket = aws_s3_bucket.code.id
  # The stack is updated only when its template's URL changes.
  key    = "penstock/template-${filesha256(local.template)}.json"
  source = local.template

  lifecycle {
    create_before_destroy = true

    precondition {
      condition     = length(aws_s3_object.function) > 0
      error_message = "The folder ${var.release} has no zip files. Put a release's template.json and zips there."
    }
  }
}

resource "aws_cloudformation_stack" "penstock" {
  name         = var.name
  template_url = "https://${local.s3_host}/${aws_s3_bucket.code.id}/${aws_s3_object.template.key}"
  capabilities = ["CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"]
  parameters   = merge(var.parameters, { CodeBucket = aws_s3_bucket.code.id })
  tags         = var.tags
  depends_on   = [aws_s3_object.function]
}
