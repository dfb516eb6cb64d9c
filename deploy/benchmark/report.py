"""Prints the benchmark's results as they come, as a table or as JSON Lines."""

import json
import sys
from dataclasses import asdict
from statistics import geometric_mean
from typing import Any

import torch
from cases import Case
from compare import Comparison

METHODS = {
    "cuda": "TF32 off, L2 flushed, timed by events",
    "cpu": "warm caches",
}
ROW = "{:38}{:>9}{:>8}{:>11}{:>12}{:>9}  {}"


class Report:
    def __init__(self, target: dict[str, Any], threads: int, as_json: bool) -> None:
        self.as_json = as_json
        self.tunings: dict[str, dict[str, Any]] = {}
        self.speeds: dict[str, list[float]] = {}
        self.rows = self.right = 0
        self.total_ms = self.total_pytorch_ms = 0.0
        detail = f"{threads} thread(s)" if target["kind"] == "cpu" else f"driver {target['driver']}"
        self.print(
            {"target": target | {"threads": threads}, "pytorch": torch.__version__},
            f"{target['model']} ({target['isa']}, {detail}), {target['compiler']}\n"
            f"PyTorch {torch.__version__}, {METHODS[target['kind']]}\n\n"
            + ROW.format("kernel", "tuned s", "trials", "ms", "PyTorch ms", "speed", "result"),
        )

    def print(self, fields: dict[str, Any], text: str) -> None:
        print(json.dumps(fields) if self.as_json else text, flush=True)

    def tuned(self, case: Case, seconds: float, result: dict[str, Any]) -> None:
        self.tunings[case.name] = {
            "seconds": round(seconds, 3),
            "trials": result["trials"],
            "schedule": result["schedule"],
            "tuner_ms": result["time_ms"],
            "baseline_ms": result["baseline_ms"],
        }
        print(f"  tuned {case.name} to {result['time_ms']:.4g} ms", file=sys.stderr, flush=True)

    def add(self, case: Case, comparison: Comparison) -> None:
        self.rows += 1
        tuning = self.tunings.get(case.name, {})
        cells = [
            case.name,
            f"{tuning['seconds']:.3g}" if tuning else "-",
            tuning.get("trials", "-"),
        ]
        speed, ranked = None, False
        if comparison.ms and comparison.pytorch_ms:
            self.right += 1
            speed = comparison.pytorch_ms / comparison.ms
            if ranked := comparison.pytorch_ms >= case.ranked_from_ms:
                self.speeds.setdefault(case.family, []).append(speed)
                self.total_ms += case.repeat * comparison.ms
                self.total_pytorch_ms += case.repeat * comparison.pytorch_ms
            cells += [f"{comparison.ms:.4f}", f"{comparison.pytorch_ms:.4f}", f"{speed:.2f}x"]
            cells.append("ok" if ranked else "ok, unranked")
        else:
            cells += ["-", "-", "-", f"{comparison.status.upper()}: {comparison.cause}"]
        fields = {"kernel": case.name, "family": case.family, **asdict(comparison), "speed": speed}
        self.print(fields | tuning | {"ranked": ranked}, ROW.format(*cells))

    def finish(self, seconds: float) -> bool:
        """Returns whether every kernel was right."""
        means = {family: geometric_mean(speeds) for family, speeds in self.speeds.items()}
        slowest = min(map(min, self.speeds.values()), default=None)
        total = self.total_pytorch_ms / self.total_ms if means else None
        listed = ", ".join(f"{family} {mean:.2f}x" for family, mean in means.items())
        self.print(
            {"geometric_means": means, "slowest": slowest, "total": total}
            | {"right": self.right, "kernels": self.rows, "seconds": seconds},
            f"\ngeometric means: {listed or 'none'}\n"
            + (f"slowest {slowest:.2f}x, total {total:.2f}x\n" if means else "")
            + f"{self.right} of {self.rows} kernels are right, in {seconds:.0f} s",
        )
        return self.right == self.rows
