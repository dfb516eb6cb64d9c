"""Measures how few trials the default strategy needs on the CPU. docs/search.md has the method."""

import argparse
import re
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

from cases import Case
from compare import Cpu, compare
from matplotlib import pyplot
from search_cases import Subject, subjects
from tools import default_kerntune
from tunings import Tuner, Tuning, race

COLD_TRIALS = 60
WARM_TRIALS = 10
SEEDS = 5
COLD = f"cold {COLD_TRIALS}"
WARM = f"warm {WARM_TRIALS}"


@dataclass(frozen=True)
class Row:
    tunings: dict[str, Tuning]
    slowdowns: dict[str, float]  # Each winner's time over that of the long searches' best.
    over_pytorch: float  # The speed of that best.


def measure(subject: Subject, tuner: Tuner, strategies: list[str], long_trials: int) -> Row:
    case, cold = subject.case, [f"--trials={COLD_TRIALS}"]
    neighbours = [(neighbour, cold) for neighbour in subject.neighbours]
    tunings = {
        "heuristic": tuner.tune(case, ["--trials=1"]),
        COLD: tuner.tune(case, cold),
        WARM: tuner.tune(case, [f"--trials={WARM_TRIALS}"], neighbours),
    }
    for name in strategies:
        # Another seed, so that the short search is not the start of a long one.
        options = [f"--trials={long_trials}", f"--strategy={name}", "--seed=100"]
        tunings[name] = tuner.tune(case, options)
    times = dict(zip(tunings, race(case, list(tunings.values())), strict=True))
    best = min(strategies, key=times.__getitem__)
    checked = compare(case, tunings[best].library, Cpu(tuner.threads))
    if checked.ms is None or checked.pytorch_ms is None:
        raise SystemExit(f"{case.name}: {checked.cause}")
    slowdowns = {name: ms / times[best] for name, ms in times.items()}
    return Row(tunings, slowdowns, checked.pytorch_ms / checked.ms)


def print_row(name: str, cells: list[str] | list[float]) -> None:
    texts = (f"{cell:11.3f}" if isinstance(cell, float) else f"{cell:>11}" for cell in cells)
    print(f"{name:34}{''.join(texts)}", flush=True)


def print_summary(rows: list[Row]) -> None:
    names = list(rows[0].tunings)
    means = [geometric_mean(row.slowdowns[name] for row in rows) for name in names]
    print_row("geometric mean", [*means, geometric_mean(row.over_pytorch for row in rows)])
    seconds = [sum(row.tunings[name].seconds for row in rows) for name in names]
    used = [sum(row.tunings[name].daemon_seconds for row in rows) for name in names]
    print_row("seconds a kernel", [total / len(rows) for total in seconds])
    print_row("daemon's share", [part / total for part, total in zip(used, seconds, strict=True)])


def print_seeds(case: Case, tuner: Tuner) -> None:
    times = race(case, [tuner.tune(case, [f"--seed={seed}"]) for seed in range(1, SEEDS + 1)])
    print(
        f"{case.name} with {SEEDS} seeds: {', '.join(f'{ms:.4f}' for ms in times)} ms; "
        f"the slowest takes {max(times) / min(times) - 1:.1%} longer than the fastest"
    )


def plot(rows: list[Row], path: Path) -> None:
    """A curve has its own trials' times, scaled to end at its winner's time in the race."""

    def curve(row: Row, name: str) -> list[float]:
        times = row.tunings[name].best_so_far_ms
        return [times[-1] / ms / row.slowdowns[name] for ms in times]

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "kerntune"})
    figure, axes = pyplot.subplots(figsize=(7, 4), layout="constrained")
    for name in list(rows[0].tunings)[1:]:
        steps = zip(*(curve(row, name) for row in rows), strict=False)
        means = [geometric_mean(step) for step in steps]
        label = f"guided, {name}" if name in (COLD, WARM) else name
        axes.step(range(1, len(means) + 1), means, where="post", label=label)
    axes.set(xscale="log", xlabel="Trials", ylabel="Speed of the best so far (1 = best known)")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kerntune", default=default_kerntune())
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only", default="", help="a regular expression on kernel names")
    parser.add_argument("--strategies", default="guided,evolution,anneal,beam,random")
    parser.add_argument("--trials", type=int, default=1000, help="of each long search")
    parser.add_argument("--plot", type=Path, help="where to draw the best so far")
    options = parser.parse_args()
    chosen = [subject for subject in subjects() if re.search(options.only, subject.case.name)]
    if not chosen:
        parser.error(f"no kernel matches {options.only!r}")
    strategies = options.strategies.split(",")

    with TemporaryDirectory() as folder:
        tuner = Tuner(options.kerntune, options.threads, Path(folder))
        print_row("time over the best's", ["heuristic", COLD, WARM, *strategies, "x PyTorch"])
        rows = []
        for subject in chosen:
            row = measure(subject, tuner, strategies, options.trials)
            print_row(subject.case.name, [*row.slowdowns.values(), row.over_pytorch])
            rows.append(row)
        print_summary(rows)
        if options.plot:
            plot(rows, options.plot)
        print_seeds(chosen[-1].case, tuner)


if __name__ == "__main__":
    main()
