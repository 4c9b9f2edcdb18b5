"""A release's template is template.yaml, apart from where the functions' code comes from."""

import runpy

from harness.processes import ROOT
from harness.sam import read_template

release_template = runpy.run_path(str(ROOT / "release/functions.py"))["release_template"]


def resources(template, kind):
    return [each for each in template["Resources"].values() if each["Type"] == kind]


def test_only_the_code_and_its_parameters_differ(tmp_path):
    text = release_template((ROOT / "template.yaml").read_text(), "1.2.3-abc", ["arm64"])
    (tmp_path / "template.yaml").write_text(text)
    released, expected = read_template(tmp_path / "template.yaml"), read_template()

    for function in resources(expected, "AWS::Serverless::Function"):
        binary = function.pop("Metadata")["BuildProperties"]["Binary"]
        function["Properties"]["CodeUri"] = {
            "Bucket": {"Ref": "CodeBucket"},
            "Key": {"Sub": f"${{CodePrefix}}{binary}-1.2.3-abc-${{Architecture}}.zip"},
        }
    architecture = released["Parameters"].pop("Architecture")
    assert (architecture["Default"], architecture["AllowedValues"]) == ("arm64", ["arm64"])
    del released["Parameters"]["CodeBucket"], released["Parameters"]["CodePrefix"]
    del released["Metadata"], expected["Metadata"], expected["Parameters"]["Architecture"]
    assert released == expected


def test_every_role_takes_the_permissions_boundary():
    roles = resources(read_template(), "AWS::IAM::Role")
    assert len(roles) == 3
    assert all("PermissionsBoundary" in role["Properties"] for role in roles)
