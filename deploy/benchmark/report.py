"""Prints the benchmark's results as they come, as a table or as JSON Lines."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import torch
from compare import Comparison, Tuning
from parts import Subject

METHODS = {
    "cuda": "TF32 off, L2 flushed, timed by events",
    "cpu": "warm caches",
}
ROW = "{:40}{:>8}{:>8}{:>10}{:>10}{:>12}{:>9}  {}"
COLUMNS = ("tuned s", "trials", "tuner ms", "ms", "PyTorch ms", "speed", "result")


@dataclass(frozen=True)
class Output:
    as_json: bool
    log: Path  # It always gets the JSON.

    def print(self, fields: dict[str, Any], text: str) -> None:
        with self.log.open("a") as log:
            print(json.dumps(fields), file=log)
        print(json.dumps(fields) if self.as_json else text, flush=True)

    def print_target(self, target: dict[str, Any], threads: int) -> None:
        detail = f"{threads} thread(s)" if target["kind"] == "cpu" else f"driver {target['driver']}"
        self.print(
            {"target": target | {"threads": threads}, "pytorch": torch.__version__},
            f"{target['model']} ({target['isa']}, {detail}), {target['compiler']}\n"
            f"PyTorch {torch.__version__}, {METHODS[target['kind']]}",
        )


class Report:
    """For one part."""

    def __init__(self, part: str, output: Output) -> None:
        self.part, self.output = part, output
        self.tunings: dict[str, Tuning] = {}
        self.speeds: dict[str, list[float]] = {}
        self.rows = self.right = 0
        self.total_ms = self.total_pytorch_ms = 0.0
        if not output.as_json:
            print("\n" + ROW.format(part, *COLUMNS), flush=True)

    def add(self, subject: Subject, comparison: Comparison) -> None:
        self.rows += 1
        self.right += comparison.status == "ok"
        fields: dict[str, Any] = {"part": self.part, "kernel": subject.name}
        fields |= {"family": subject.family, **asdict(comparison), "speed": None, "ranked": False}
        del fields["tuning"]
        cells = ["-"] * 6
        if tuning := comparison.tuning or self.tunings.get(subject.name):
            fields |= asdict(tuning)
            cells[:3] = f"{tuning.seconds:.3g}", str(tuning.trials), f"{tuning.tuner_ms:.4f}"
        remarks = [comparison.note] if comparison.note else []
        if comparison.ms and comparison.pytorch_ms:
            speed = comparison.pytorch_ms / comparison.ms
            if ranked := comparison.pytorch_ms >= subject.ranked_from_ms:
                self.speeds.setdefault(subject.family, []).append(speed)
                self.total_ms += subject.repeat * comparison.ms
                self.total_pytorch_ms += subject.repeat * comparison.pytorch_ms
            fields |= {"speed": speed, "ranked": ranked}
            cells[3:] = f"{comparison.ms:.4f}", f"{comparison.pytorch_ms:.4f}", f"{speed:.2f}x"
            remarks += ["unranked"] * (not ranked)
        fault = f"{comparison.status.upper()}: {comparison.cause}"
        result = ", ".join(["ok", *remarks]) if comparison.status == "ok" else fault
        self.output.print(fields, ROW.format(subject.name, *cells, result))

    def finish(self, seconds: float) -> bool:
        """Returns whether every kernel was right."""
        means = {family: geometric_mean(speeds) for family, speeds in self.speeds.items()}
        slowest = min(map(min, self.speeds.values()), default=None)
        total = self.total_pytorch_ms / self.total_ms if means else None
        text = f"{self.right} of {self.rows} kernels are right, in {seconds:.0f} s"
        if means:
            listed = ", ".join(f"{family} {mean:.2f}x" for family, mean in means.items())
            text = f"geometric means: {listed}\nslowest {slowest:.2f}x, total {total:.2f}x\n{text}"
        self.output.print(
            {"part": self.part, "geometric_means": means, "slowest": slowest, "total": total}
            | {"right": self.right, "kernels": self.rows, "seconds": seconds},
            "\n" + text,
        )
        return self.right == self.rows
