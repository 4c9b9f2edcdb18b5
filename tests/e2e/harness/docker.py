"""What `sam local invoke` needs from Docker, made without a registry."""

import contextlib
import io
import re
import subprocess
import tarfile
from collections.abc import Iterator
from pathlib import Path


def _docker(*arguments: str, stdin: bytes = b"") -> str:
    result = subprocess.run(["docker", *arguments], input=stdin, capture_output=True)
    if result.returncode:
        raise RuntimeError(f"docker {arguments[0]} failed: {result.stderr.decode().strip()}")
    return result.stdout.decode().strip()


@contextlib.contextmanager
def network(name: str, *flags: str) -> Iterator[str]:
    """Makes a Docker network, and yields the host's address on it."""
    _docker("network", "create", *flags, name)
    try:
        yield _docker("network", "inspect", name, "--format", "{{(index .IPAM.Config 0).Gateway}}")
    finally:
        _docker("network", "rm", name)


@contextlib.contextmanager
def base_image(
    name: str, functions: list[Path], endpoint: str, more: Path | None = None
) -> Iterator[str]:
    """Makes an image from this machine's own files, so that no registry is needed.

    It holds the libraries that `functions` need, and the contents of the folder `more`.
    The endpoint is set here because SAM passes on only the variables that the template declares.
    """
    tools = ["/bin/sh", "/bin/mv", "/bin/chmod"]  # SAM installs its emulator with these
    needs = subprocess.check_output(["ldd", *tools, *functions], text=True)
    libraries = re.findall(r"(/\S+) \(0x", needs)
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
        tar.add("/tmp", recursive=False)
        for file in {*tools, *libraries, "/etc/ssl/certs/ca-certificates.crt"}:
            tar.add(file)
        if more:
            tar.add(more, arcname=".")
    variables = f"ENV AWS_ENDPOINT_URL={endpoint} AWS_EC2_METADATA_DISABLED=true"
    changes = ["--change", variables, "--change", f"LABEL {name}=base"]
    _docker("import", *changes, "-", f"{name}:base", stdin=archive.getvalue())
    try:
        yield f"{name}:base"
    finally:
        # The images that SAM builds on this one inherit its label.
        _docker("rmi", "--force", *_docker("images", "-q", "--filter", f"label={name}").split())
