"""examples/terraform-stack, which deploys the release in dist/, on ministack."""

import json
import shutil

from harness.ministack import ministack
from harness.processes import ROOT, eventually
from tofu import Tofu

CONFIGURATION = """
variable "release" {}

resource "aws_iam_policy" "boundary" {
  name = "boundary"
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", NotAction = "iam:*", Resource = "*" }]
  })
}

module "penstock" {
  source     = "./terraform-stack"
  name       = "prod"
  release    = var.release
  parameters = { PermissionsBoundary = aws_iam_policy.boundary.arn }
}

# A fleet's module looks this up, and must be made to wait for the stack.
data "aws_cloudformation_export" "agent_policy" {
  name = "${module.penstock.name}-AgentPolicy"
}

output "all" {
  value = module.penstock.outputs
}
"""


def next_release(folder):
    """The same programs, under the names that another build would give them."""
    folder.mkdir()
    template = (ROOT / "dist/template.json").read_text()
    for path in (ROOT / "dist").glob("*.zip"):
        stem, architecture = path.name.rsplit("-", 1)
        shutil.copy(path, folder / f"{stem}.next-{architecture}")
        template = template.replace(f"{stem}-$", f"{stem}.next-$")
    (folder / "template.json").write_text(template)
    return folder


def test_a_release_deploys_works_upgrades_and_goes(tmp_path):
    assert (ROOT / "dist/template.json").exists(), "run scripts/build-release first"
    with ministack(tmp_path) as account:
        s3, functions = account.client("s3"), account.client("lambda")

        def keys(bucket):
            return [each["Key"] for each in s3.list_objects_v2(Bucket=bucket).get("Contents", [])]

        def code_buckets():
            names = [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]]
            return [name for name in names if name.startswith("penstock-code-")]

        def check_each_function(file):
            s3.put_object(Bucket=outputs["InputBucket"], Key=file, Body=b"id\n1\n")
            eventually(file, lambda: f"{file}.parquet" in keys(outputs["OutputBucket"]))
            for name, event in [("scaler", "{}"), ("lifecycle-hook", '{"sweep":true}')]:
                reply = functions.invoke(FunctionName=f"prod-{name}", Payload=event)
                assert json.load(reply["Payload"])["errors"] == []

        tofu = Tofu(tmp_path, account.url, CONFIGURATION)
        tofu.apply(release=ROOT / "dist")
        tofu.check_nothing_is_left_to_do()
        state = json.loads((tmp_path / "terraform.tfstate").read_text())
        outputs = state["outputs"]["all"]["value"]
        check_each_function("first.csv")

        # ministack's roles drop their boundary, so this reads what CloudFormation was given.
        [stack] = account.client("cloudformation").describe_stacks(StackName="prod")["Stacks"]
        given = {each["ParameterKey"]: each["ParameterValue"] for each in stack["Parameters"]}
        assert given["PermissionsBoundary"].endswith(":policy/boundary")

        tofu.apply(release=next_release(tmp_path / "next"))
        [bucket] = code_buckets()
        assert {".next-" in key for key in keys(bucket) if key.endswith(".zip")} == {True}
        check_each_function("second.csv")

        tofu.destroy()
        assert (functions.list_functions()["Functions"], code_buckets()) == ([], [])
        assert account.client("dynamodb").list_tables()["TableNames"] == []
        assert len(keys(outputs["OutputBucket"])) == 2
