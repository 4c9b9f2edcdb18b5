"""Zips the built functions, and writes a template that deploys the zips from a bucket.

    python release/functions.py BUILT DIST ARCHITECTURE...

BUILT/ARCHITECTURE/FUNCTION/bootstrap is each program, as cargo-lambda leaves it.
"""

import hashlib
import re
import sys
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LAMBDA_ARCHITECTURES = {"x86_64": "x86_64", "aarch64": "arm64"}

BUILT_FUNCTION = re.compile(
    r"    Metadata:\n"
    r"      BuildMethod: rust-cargolambda\n"
    r"      BuildProperties: \{Binary: (?P<binary>[\w-]+)\}\n"
    r"(?P<between>(?:    .*\n)*?)"
    r"      CodeUri: \.\n"
)

CODE_PARAMETERS = r"""
Parameters:
  CodeBucket:
    Description: A bucket in this region that holds this release's zip files.
    Type: String
    AllowedPattern: ^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$
    ConstraintDescription: must be a bucket's name, without s3:// or a path
  CodePrefix:
    Description: The folder that holds them.
    Type: String
    Default: penstock/
    AllowedPattern: ^(.+/)?$
    ConstraintDescription: must be empty or end in /
"""


def release_template(source: str, build: str, architectures: list[str]) -> str:
    """template.yaml, with each function's code in a bucket and no longer built from source."""

    def from_bucket(function: re.Match[str]) -> str:
        key = "${CodePrefix}" + zip_name(function["binary"], build, "${Architecture}")
        code = f"      CodeUri:\n        Bucket: !Ref CodeBucket\n        Key: !Sub {key}\n"
        return function["between"] + code

    template, count = BUILT_FUNCTION.subn(from_bucket, source)
    if count != source.count("AWS::Serverless::Function"):
        raise SystemExit("a function in template.yaml does not match BUILT_FUNCTION")
    changes = {
        "\nParameters:\n": CODE_PARAMETERS,
        "Parameters: [Parts, ": "Parameters: [CodeBucket, CodePrefix, Parts, ",
        " Give `sam build` the same value.": "",
        "Default: x86_64\n": f"Default: {architectures[0]}\n",
        "AllowedValues: [x86_64, arm64]": f"AllowedValues: [{', '.join(architectures)}]",
    }
    for old, new in changes.items():
        if template.count(old) != 1:
            raise SystemExit(f"template.yaml must have {old!r} once")
        template = template.replace(old, new)
    return template


def zip_name(function: str, build: str, architecture: str) -> str:
    return f"{function}-{build}-{architecture}.zip"


def build_name(programs: list[Path]) -> str:
    """The version and a digest: CloudFormation updates a function only when its key changes."""
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
    digest = hashlib.sha256(b"".join(program.read_bytes() for program in programs))
    return f"{version}-{digest.hexdigest()[:8]}"


def write_zip(program: Path, path: Path) -> None:
    # ZipInfo's default date is fixed, so the same program gives the same file.
    entry = zipfile.ZipInfo("bootstrap")
    entry.external_attr = 0o100755 << 16
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(entry, program.read_bytes(), zipfile.ZIP_DEFLATED)


def package(built: Path, dist: Path, architectures: list[str]) -> None:
    source = (ROOT / "template.yaml").read_text()
    programs = {
        (name, LAMBDA_ARCHITECTURES[architecture]): built / architecture / name / "bootstrap"
        for name in (function["binary"] for function in BUILT_FUNCTION.finditer(source))
        for architecture in architectures
    }
    build = build_name(list(programs.values()))
    for (name, architecture), program in programs.items():
        write_zip(program, dist / zip_name(name, build, architecture))
    offered = [name for rust, name in LAMBDA_ARCHITECTURES.items() if rust in architectures]
    (dist / "template.yaml").write_text(release_template(source, build, offered))


if __name__ == "__main__":
    package(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
