"""The engine's own speed and memory."""

import os
import subprocess
import tempfile
from pathlib import Path
from statistics import median

import boto3
from harness.processes import environment, moto_server, running
from harness.proxy import proxy
from system import REFERENCE, RELEASE, peak_mib

BUDGET_MIB = 64


def watch(process: subprocess.Popen[bytes]) -> float:
    """Its peak memory. What `wait4` reports would include this interpreter's, from before exec."""
    peak = 0.0
    while True:
        try:
            peak = peak_mib(process.pid)
            process.wait(0.005)
        except subprocess.TimeoutExpired:
            continue
        except IndexError:
            process.wait()
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        return peak


def sized(items: int, *flags: str) -> float:
    command = [str(REFERENCE), "sized", str(items), "--budget-mib", str(BUDGET_MIB), *flags]
    return watch(subprocess.Popen(command, stdout=subprocess.DEVNULL))


def through_s3(folder: Path) -> float:
    """Twenty objects of 16 MiB and one of 200 MiB, with every save stalled."""
    with (
        moto_server(folder) as moto,
        proxy(moto, lambda method: "stall" if method == "PUT" else None) as between,
    ):
        s3 = boto3.client("s3", endpoint_url=moto)
        s3.create_bucket(Bucket="memory")
        for index, mib in enumerate([16] * 10 + [200] + [16] * 10):
            s3.put_object(Bucket="memory", Key=f"in/{index:02}", Body=os.urandom(1 << 20) * mib)
        places = ["--from", "s3://memory/in", "--to", "s3://memory/out"]
        budget = ["--memory-budget", f"{BUDGET_MIB}MiB"]
        command = [str(RELEASE / "penstock"), "run", "exec", *places, *budget, "--", "cat"]
        with running(command, folder / "log", environment(between.url)) as process:
            return watch(process)


def run() -> None:
    items = 300_000
    times = [float(subprocess.check_output([REFERENCE, "sized", str(items)])) for _ in range(3)]
    print(f"items that do nothing: {items / median(times):,.0f} a second")
    print(f"peak memory, with a budget of {BUDGET_MIB} MiB:")
    for items in [10_000, 100_000]:
        print(f"  {items:,} items of 64 KiB: {sized(items, '--kib', '64'):.0f} MiB")
    stalled = sized(1000, "--kib", "4096", "--stall", "3")
    print(f"  1,000 items of 4 MiB, saves stalled for 3 s: {stalled:.0f} MiB")
    with tempfile.TemporaryDirectory() as folder:
        print(f"  penstock run exec on S3, saves stalled: {through_s3(Path(folder)):.0f} MiB")
