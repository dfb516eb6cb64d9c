"""Takes a part's kernels through tuning, building, checking and timing."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

from cases import Case
from compare import Comparison, Device, Tuning, compare
from isolation import Task, run_isolated
from model import OVERHEAD_SECONDS, Model, compare_model
from parts import Subject
from report import Report
from tools import ToolError, Tools


def tuning_of(case: Case, seconds: float, result: Mapping[str, Any]) -> Tuning:
    """With run-time sizes, the times are those of the part that the case's call takes."""

    def holds(part: Mapping[str, Any]) -> bool:
        ranges = {name: (n, n) for name, n in part["sizes"].items()}
        ranges |= part.get("run_time_sizes", {})
        return all(low <= case.sizes[name] <= high for name, (low, high) in ranges.items())

    used = next(filter(holds, result.get("parts", [])), result)
    return Tuning(seconds, result["trials"], used["time_ms"], used["baseline_ms"], used["schedule"])


@dataclass(frozen=True)
class Pass:
    tools: Tools
    report: Report
    open_device: Callable[[], Device]

    def check(self, subjects: Sequence[Subject]) -> None:
        """It searches nothing, so that it soon shows what is right."""
        self.run(subjects, timed=False)

    def measure(self, subjects: Sequence[Subject], seconds: float | None, pooled: bool) -> None:
        """It takes a family at a time, so rows come early, and nothing builds during a timing."""
        dues = {one.name: seconds or one.seconds for one in subjects}
        if pooled and (cases := [one for one in subjects if isinstance(one, Case)]):
            if not self.tune(cases, sum(dues[case.name] for case in cases)):
                return
        for _, family in groupby(subjects, lambda one: one.family):
            ready: list[Subject] = []
            for one in family:
                granted = seconds or self.tools.budget.share([*dues.values()])
                del dues[one.name]
                if isinstance(one, Model):
                    ready.append(replace(one, seconds=granted))
                elif pooled or self.tune([one], granted):
                    ready.append(one)
            self.run(ready, timed=True)

    def tune(self, job: Sequence[Case], seconds: float) -> bool:
        try:
            results = self.tools.tune(job, seconds)
        except ToolError as error:
            for case in job:
                self.report.add(case, Comparison("failed", str(error)))
            return False
        for case, result in zip(job, results, strict=True):
            tuning = self.report.tunings[case.name] = tuning_of(case, seconds / len(job), result)
            print(f"  tuned {case.name} to {tuning.tuner_ms:.4g} ms", file=sys.stderr, flush=True)
        return True

    def build(self, subject: Subject, timed: bool) -> Task:
        if isinstance(subject, Model):
            seconds = subject.seconds + OVERHEAD_SECONDS
            return Task(partial(compare_model, subject, self.tools), seconds)
        library = self.tools.build(subject, heuristic=not timed)
        return Task(partial(compare, subject, library, timed=timed), subject.seconds)

    def run(self, subjects: Sequence[Subject], timed: bool) -> None:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            builds = [pool.submit(self.build, one, timed) for one in subjects]
        built, tasks = [], []
        for subject, build in zip(subjects, builds, strict=True):
            try:
                tasks.append(build.result())
                built.append(subject)
            except ToolError as error:
                self.report.add(subject, Comparison("failed", str(error)))
        comparisons = run_isolated(tasks, self.open_device, self.tools.budget)
        for subject, comparison in zip(built, comparisons, strict=True):
            self.report.add(subject, comparison)
