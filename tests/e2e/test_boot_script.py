"""The example fleet's boot script, with stand-ins for the programs that it runs."""

import subprocess

from harness.sam import read_template


def test_the_boot_script_retries_and_then_powers_off(tmp_path):
    launch = read_template("examples/celery-fleet/template.yaml")["Resources"]["LaunchTemplate"]
    script = launch["Properties"]["LaunchTemplateData"]["UserData"]["Fn::Base64"]["Sub"]
    # These stand in for every program that it can reach. dnf fails twice, and aws always.
    endings = {"dnf": "((++tries > 2))", "aws": "false", "sleep": "true", "poweroff": "true"}
    fakes = [f"{name}() {{ echo {name}; {ending}; }}" for name, ending in endings.items()]
    boot = subprocess.run(
        ["/bin/bash", "-c", "\n".join(["tries=0", *fakes, script.replace("::", "_")])],
        env={"PATH": str(tmp_path), "AWS_Region": "us-east-1", "ArtifactBucket": "artifacts"},
        capture_output=True,
        text=True,
    )
    called = [name for name in boot.stdout.split() if name != "sleep"]
    assert called == ["dnf"] * 3 + ["aws"] * 6 + ["poweroff"]
