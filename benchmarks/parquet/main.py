"""Times `penstock run parquet` against DuckDB, Polars and pyarrow, and prints Markdown tables.

Input is generated in FOLDER on the first run, and kept for the next. All cases need 3 GB.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

HERE = Path(__file__).resolve().parent
CORES = len(os.sched_getaffinity(0))
CASES = ["tiny", "csv", "large", "sparse", "late", "nested", "jsonl", "csv.gz", "table"]
MORE_CASES = ["jsonl.gz", "table-text"]
DEFAULT_PEERS = ["polars", "pyarrow", "duckdb"]
TABLE_PEERS = ["polars-retry", "polars-whole", "pyarrow"]
ROUNDS = 3


@dataclass(frozen=True)
class Result:
    seconds: float
    input_bytes: int
    output_bytes: int
    peak_bytes: int

    @property
    def speed(self) -> float:
        return self.input_bytes / self.seconds / 1e6


@dataclass(frozen=True)
class Tool:
    name: str
    threads: int = 1
    mode: str = "eager"

    def __str__(self) -> str:
        mode = f", {self.mode}" if self.name.startswith("polars") else ""
        threads = f"{self.threads} thread{'s' * (self.threads > 1)}"
        return self.name if self.name == "penstock" else f"{self.name} ({threads}{mode})"


def size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def script(name: str, *arguments: object) -> list[str]:
    """Libraries load only in child processes: a child's peak memory starts at its parent's."""
    return [sys.executable, str(HERE / name), *map(str, arguments)]


@dataclass(frozen=True)
class Bench:
    penstock: Path
    folder: Path
    makes_table: bool = False

    def output(self, tool: Tool) -> Path:
        return self.folder / "output" / tool.name

    def measure(self, tool: Tool, source: Path) -> Result:
        target = self.output(tool)
        shutil.rmtree(target, ignore_errors=True)
        os.sync()
        if tool.name == "penstock":
            arguments = ["run", "parquet", "--from", str(source), "--to", str(target)]
            command = [str(self.penstock), *arguments, *(["--table"] if self.makes_table else [])]
        elif self.makes_table:
            command = script("table_peers.py", tool.name, tool.threads, source, target)
        else:
            command = script("peers.py", tool.name, tool.threads, tool.mode, source, target)
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout
            printed = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        elapsed = time.perf_counter() - start
        if status != 0:
            sys.exit(f"{tool} failed on {source}")
        seconds = elapsed if tool.name == "penstock" else float(printed)
        return Result(seconds, size(source), size(target), usage.ru_maxrss * 1024)

    def trial_files(self, source: Path) -> Path:
        """A fifth of the files, or all of a few."""
        files = sorted(source.iterdir())
        subset = self.folder / "subset"
        shutil.rmtree(subset, ignore_errors=True)
        subset.mkdir(parents=True)
        for file in files[::5] if len(files) > 10 * CORES else files:
            (subset / file.name).symlink_to(file.resolve())
        return subset

    def at_its_best(self, peer: str, source: Path) -> Tool:
        """Tries a peer with one thread and with all, and Polars with each of its engines."""
        modes = (
            ["eager", "streaming"]
            if peer.startswith("polars") and not self.makes_table
            else ["eager"]
        )
        tools = [Tool(peer, threads, mode) for threads in {1, CORES} for mode in modes]
        trial = self.trial_files(source)
        return min(tools, key=lambda tool: self.measure(tool, trial).seconds)

    def compare(self, peers: list[Tool], source: Path) -> dict[Tool, Result]:
        """Penstock and the fastest peer run by turns, and each reports its median."""
        penstock = Tool("penstock")
        results = {tool: self.measure(tool, source) for tool in [penstock, *peers]}
        rival = min(peers, key=lambda tool: results[tool].seconds)
        rounds = {tool: [results[tool]] for tool in (penstock, rival)}
        for _ in range(ROUNDS - 1):
            for tool, runs in rounds.items():
                runs.append(self.measure(tool, source))
        for tool, runs in rounds.items():
            print(f"{tool}: {', '.join(f'{run.seconds:.2f}' for run in runs)} s", file=sys.stderr)
            median = statistics.median_low(run.seconds for run in runs)
            results[tool] = next(run for run in runs if run.seconds == median)
        return results

    def run(self, case: str, source: Path) -> dict[Tool, Result]:
        for file in source.iterdir():
            with file.open("rb") as cached:
                while cached.read(1 << 20):
                    pass
        if case == "large":
            return self.compare([Tool(peer, CORES, "streaming") for peer in DEFAULT_PEERS], source)
        makes_table = case.startswith("table")
        bench = replace(self, makes_table=makes_table)
        peers = TABLE_PEERS if makes_table else DEFAULT_PEERS
        return bench.compare([bench.at_its_best(peer, source) for peer in peers], source)


def report(case: str, results: dict[Tool, Result]) -> None:
    ours = results[Tool("penstock")]
    print(f"\n{case}\n")
    print("| tool | input MB | seconds | MB/s | penstock's speed ÷ its | output MB | peak MiB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for tool, result in results.items():
        print(
            f"| {tool} | {result.input_bytes / 1e6:.0f} | {result.seconds:.2f} | {result.speed:.0f}"
            f" | {ours.speed / result.speed:.2f} | {result.output_bytes / 1e6:.1f}"
            f" | {result.peak_bytes / 2**20:.0f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--cases", nargs="*", choices=CASES + MORE_CASES, default=CASES)
    parser.add_argument("--real", type=Path, action="append", default=[], help="a folder of files")
    parser.add_argument("--real-table", type=Path, action="append", default=[], help="one feed's")
    parser.add_argument("--files", type=int, default=40, help="how many 5 MB files")
    parser.add_argument("--penstock", type=Path, default=HERE / "../../target/release/penstock")
    parser.add_argument("--generate-only", action="store_true")
    options = parser.parse_args()
    if not options.generate_only and not options.penstock.is_file():
        parser.error("build penstock first: cargo build --release -p penstock")

    bench = Bench(options.penstock, options.folder)
    generated = {case: options.folder / f"{case}-{options.files}" for case in options.cases}
    real = {f"files in {folder}": folder for folder in options.real}
    tables = {f"table of {folder}": folder for folder in options.real_table}
    for case, source in (real | tables | generated).items():
        if not source.exists():
            subprocess.run(script("generate.py", case, source, options.files), check=True)
        if not options.generate_only:
            results = bench.run(case, source)
            subprocess.run(script("check.py", source, bench.output(Tool("penstock"))), check=True)
            report(case, results)


if __name__ == "__main__":
    main()
