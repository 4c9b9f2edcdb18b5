"""A shell in which `penstock` and `aws` both reach one local endpoint, and nothing else."""

import json
import shlex
import subprocess

from harness.processes import BINARIES, ROOT, environment


class Shell:
    def __init__(self, folder, endpoint):
        # Version 1 of the AWS CLI ignores AWS_ENDPOINT_URL for some services.
        cli = [str(ROOT / ".tools/celery57/bin/aws"), "--endpoint-url", endpoint]
        shim = folder / "bin" / "aws"
        shim.parent.mkdir(exist_ok=True)
        shim.write_text(f'#!/bin/sh\nexec {shlex.join(cli)} "$@"\n')
        shim.chmod(0o755)
        self.folder, self.env = folder, environment(endpoint)
        self.env["PATH"] = f"{shim.parent}:{BINARIES}:{self.env['PATH']}"

    def run(self, script, status=0, seconds=300):
        """Returns all that the script printed. `status` may be None, for any."""
        done = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", script],
            cwd=self.folder,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=seconds,
            check=False,
        )
        assert status in (None, done.returncode), done.stdout
        return done.stdout

    def fleet(self, command, group):
        """What `status` or `doctor` says of one group."""
        printed = self.run(f"penstock {command} --json {shlex.quote(group)}", status=None)
        return json.loads(printed)["fleets"][0]

    def findings(self, group, severity):
        found = self.fleet("doctor", group)["findings"]
        return [each for each in found if each["severity"] == severity]

    def faults(self, group):
        return sorted(each["check"] for each in self.findings(group, "fault"))

    def mend(self, group):
        """Runs the fix of each fault, as `doctor` prints it."""
        for finding in self.findings(group, "fault"):
            self.run("\n".join(finding["fixes"]))
