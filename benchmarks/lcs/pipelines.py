"""The reference job over time: throughput, slowdowns and CPU targets."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from harness.processes import ROOT
from job import COMPUTE, CORES
from matplotlib import pyplot
from system import REFERENCE, cpu_seconds

LIMIT = CORES / COMPUTE
SPELLS = [("normal", 15), ("slow", 20), ("normal", 15), ("straggling", 20)]
WEATHER = ",".join(f"{name}:{seconds}" for name, seconds in SPELLS)
RUNNERS: dict[str, list[str | Path]] = {
    "penstock": [REFERENCE, "engine"],
    "compute alone": [REFERENCE, "compute-alone"],
    "sequential": [REFERENCE, "sequential"],
    "plain ratchet": [REFERENCE, "ratchet"],
}


@dataclass
class Point:
    time: float
    cpu: float
    done: int
    held: int


@dataclass
class Span:
    start: float
    end: float
    rate: float
    cpu_percent: float
    mean_held: float
    most_held: int


@dataclass
class Trace:
    points: list[Point]

    @classmethod
    def of(cls, *command: str | Path) -> "Trace":
        points = []
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            for line in process.stdout or []:
                done, held = map(int, line.split())
                points.append(Point(time.monotonic(), cpu_seconds(process.pid), done, held))
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        began = points[0].time
        for point in points:
            point.time -= began
        return cls(points)

    def span(self, start: float, end: float) -> Span:
        points = [point for point in self.points if start - 0.125 <= point.time < end + 0.125]
        first, last, held = points[0], points[-1], [point.held for point in points]
        seconds = last.time - first.time
        cpu_percent = 100 * (last.cpu - first.cpu) / seconds / CORES
        rate = (last.done - first.done) / seconds
        return Span(start, end, rate, cpu_percent, mean(held), max(held))

    def windows(self, length: float, start: float = 0, end: float | None = None) -> list[Span]:
        last = (end or self.points[-1].time) - length
        return [
            self.span(at / 4, at / 4 + length) for at in range(int(start * 4), int(last * 4) + 1)
        ]


def throughput() -> None:
    print(f"limit {LIMIT:.1f} items/s on {CORES} cores; seconds 3 to 15")
    for name, command in RUNNERS.items():
        span = Trace.of(*command, "normal:15").span(3, 15)
        print(
            f"{name:14} {span.rate:5.2f}/s  {span.rate / LIMIT:6.1%} of the limit"
            f"  CPU {span.cpu_percent:5.1f}%  holds {span.mean_held:.0f}, at most {span.most_held}"
        )


def slowdown() -> None:
    # Other processes and the hypervisor take their share, which no runner can get back.
    on_offer = Trace.of(*RUNNERS["compute alone"], "normal:6").span(1, 6).rate
    print(f"compute alone reaches {on_offer / LIMIT:.1%} of the limit")
    trace, start = Trace.of(*RUNNERS["penstock"], WEATHER), SPELLS[0][1]
    for network, seconds in SPELLS[1:]:
        end = start + seconds
        short = [w.end - start for w in trace.windows(2, start, end) if w.rate < 0.9 * on_offer]
        settled = trace.span(start + 10, end)
        print(
            f"{network:11}under 90% of that until {max(short, default=0):4.1f} s;"
            f" from 10 s on {settled.rate / LIMIT:6.1%} of the limit,"
            f" holding {settled.mean_held:.0f}, at most {settled.most_held}"
        )
        start = end


def targets() -> None:
    def paced(percent: int, in_child: bool) -> None:
        flags = ["--cpu-target", str(percent / 100), *(["--exec"] if in_child else [])]
        trace = Trace.of(*RUNNERS["penstock"], WEATHER, *flags)
        shares = [window.cpu_percent for window in trace.windows(30, start=10)]
        name = f"{percent}%{', exec' if in_child else ''}"
        print(f"{name:10} every 30 s is from {min(shares):.1f}% to {max(shares):.1f}%", flush=True)

    # Runs that fit on the machine together share it.
    for together in [(30, 50), (70,)]:
        for in_child in [False, True]:
            list(ThreadPoolExecutor().map(paced, together, [in_child] * len(together)))


def plot(traces: dict[str, Trace], spells: list[tuple[str, int]], file: str) -> None:
    pyplot.rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(figsize=(9, 3.4), layout="constrained")
    for name, trace in traces.items():
        windows = trace.windows(2)[::2]
        axes.plot([w.end - 1 for w in windows], [w.cpu_percent for w in windows], label=name)
    labels, start = {"slow": "IO ten times slower"}, 0
    for network, seconds in spells:
        if network in labels:
            axes.axvspan(start, start + seconds, color="0.92")
            axes.text(start + seconds / 2, 106, labels[network], horizontalalignment="center")
        start += seconds
    axes.set(xlabel="seconds", ylabel="CPU, % over 2 s", xlim=(0, start), ylim=(0, 114))
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(ROOT / "docs/benchmarks" / file, metadata={"Date": None})
