"""Runs the acceptance suites against PyTorch, and relates each kernel's time to the roofline.

docs/performance.md has the method. A run whose log is in the folder already is not made again, so
give each build a folder of its own. The table and the chart hold all runs that have a log.
"""

import argparse
import csv
import json
import math
import re
import shlex
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import geometric_mean, median

from cases import gemm
from matplotlib import pyplot, ticker
from tools import default_kerntune, run

ROW = re.compile(r"^(\w+) +([\d.]+) ms  torch +([\d.]+) ms +([\d.]+)x(  \(unranked\))?$", re.M)


@dataclass(frozen=True)
class Run:
    suite: str
    seconds: int  # For each kernel. With 0, it gets the heuristic's schedule.
    threads: int

    @property
    def name(self) -> str:
        return f"{self.suite}-{self.seconds}s-{self.threads}"


SMALL_SUITES = {"speed": 10, "operators": 10, "awkward": 10, "resnet50": 5}
RUNS = [
    *(Run(suite, seconds, n) for n in (2, 1) for suite, seconds in SMALL_SUITES.items()),
    Run("big", 60, 2),
    Run("resnet50_b64", 40, 2),
    Run("resnet50", 0, 2),
    Run("resnet50", 0, 1),
]


@dataclass(frozen=True)
class Row:
    suite: str
    seconds: int
    threads: int
    kernel: str
    ms: float
    pytorch_ms: float
    speed: float
    ranked: bool
    roofline_share: float | None


@dataclass(frozen=True)
class Bench:
    script: Path
    kerntune: str
    folder: Path

    def without_search(self) -> str:
        """A stand-in for kerntune that skips `tune`, and emits the heuristic's schedule."""
        program = self.folder / "heuristic"
        emit = f'exec {shlex.quote(self.kerntune)} "$@" --heuristic'
        program.write_text(f'#!/bin/sh\n[ "$1" = tune ] || {emit}\n')
        program.chmod(0o755)
        return str(program)

    def log_path(self, one: Run) -> Path:
        return self.folder / f"{one.name}.txt"

    def on_target_of(self, one: Run) -> list[str]:
        database = self.folder / f"peaks-{one.threads}.db"
        return ["--device=cpu", f"--threads={one.threads}", f"--db={database}"]

    def survey(self, one: Run) -> None:
        """A shared machine has slow spells, and the database keeps the highest figures."""
        kernels = self.folder / "kernels.kern"
        kernels.write_text(gemm(64, 64, 64).text())
        tune = [self.kerntune, "tune", str(kernels), "--time=30s", "--retune"]
        run([*tune, *self.on_target_of(one)], 30)

    def make(self, one: Run) -> None:
        log = self.log_path(one)
        kerntune = self.kerntune if one.seconds else self.without_search()
        options = [f"--{name}={getattr(one, name)}" for name in ("seconds", "threads")]
        command = [sys.executable, "-B", str(self.script), one.suite, *options]
        self.survey(one)
        with log.with_suffix(".progress").open("w") as progress:
            done = subprocess.run(
                [*command, f"--kerntune={kerntune}"],
                stdout=subprocess.PIPE,
                stderr=progress,
                text=True,
            )
        if done.returncode != 0:
            raise SystemExit(f"{done.stdout}{one.name} failed; see {progress.name}")
        log.write_text(done.stdout)

    def roofline_ms(self, one: Run) -> dict[str, float | None]:
        kernels = self.folder / "kernels.kern"
        kernels.write_text(
            run([sys.executable, "-B", str(self.script), one.suite, "--print"]).stdout
        )
        # They are all misses, so the status is not 0.
        command = [self.kerntune, "lookup", str(kernels), "--json", *self.on_target_of(one)]
        lookup = subprocess.run(command, capture_output=True)
        results = map(json.loads, lookup.stdout.splitlines())
        return {result["kernel"]: result["roofline_ms"] for result in results}

    def rows_of(self, one: Run) -> list[Row]:
        log, bounds = self.log_path(one).read_text(), self.roofline_ms(one)
        rows = []
        for kernel, *figures, unranked in ROW.findall(log):
            ms, pytorch_ms, speed = map(float, figures)
            bound = bounds[kernel]
            share = round(bound / ms, 2) if bound and ms else None
            rows.append(
                Row(
                    one.suite,
                    one.seconds,
                    one.threads,
                    kernel,
                    ms,
                    pytorch_ms,
                    speed,
                    not unranked,
                    share,
                )
            )
        ranked = [row for row in rows if row.ranked]
        shares = [row.roofline_share for row in ranked if row.roofline_share is not None]
        print(
            f"{one.name:22}{log.splitlines()[-1]}; "
            f"geometric mean {geometric_mean(row.speed for row in ranked):.2f}x; "
            f"median share of the roofline {median(shares or [math.nan]):.0%}",
            flush=True,
        )
        return rows


def plot(shown: list[Row], path: Path) -> None:
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "kerntune"})
    figure, axes = pyplot.subplots(figsize=(7, 4.5), layout="constrained")
    for suite, marker in zip(dict.fromkeys(row.suite for row in shown), "os^Dv*", strict=False):
        points = [
            (100 * (r.roofline_share or math.nan), r.speed) for r in shown if r.suite == suite
        ]
        axes.scatter(*zip(*points, strict=True), label=suite, marker=marker, s=22, alpha=0.75)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_yscale("log", base=2)
    axes.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}x"))
    axes.set(xlabel="Share of the measured roofline, %", ylabel="Speed over PyTorch's, 2 threads")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("script", type=Path, help="the acceptance suites' versus_torch.py")
    parser.add_argument("folder", type=Path, help="for the logs, performance.csv and its chart")
    parser.add_argument("--kerntune", default=default_kerntune())
    parser.add_argument(
        "--only", default="", help="a regular expression on runs, such as big-60s-2"
    )
    options = parser.parse_args()
    chosen = [one for one in RUNS if re.search(options.only, one.name)]
    if not chosen:
        parser.error(f"--only matches none of: {', '.join(one.name for one in RUNS)}")
    options.folder.mkdir(parents=True, exist_ok=True)
    bench = Bench(options.script, options.kerntune, options.folder.resolve())
    for one in chosen:
        if not bench.log_path(one).exists():
            print(f"Running {one.name}", file=sys.stderr)
            bench.make(one)
    shown = [one for one in RUNS if bench.log_path(one).exists()]
    rows = [row for one in shown for row in bench.rows_of(one)]
    with (options.folder / "performance.csv").open("w") as file:
        writer = csv.DictWriter(file, list(asdict(rows[0])), lineterminator="\n")
        writer.writeheader()
        writer.writerows(map(asdict, rows))
    if plotted := [row for row in rows if row.ranked and row.seconds and row.threads == 2]:
        plot(plotted, options.folder / "performance.svg")


if __name__ == "__main__":
    main()
