"""The objects that `tune --json` prints, as values."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Union

# A number, a run-time size's name, or an operation's name and its operands.
Dimension = Union[int, str, list["Dimension"]]


@dataclass(frozen=True)
class Target:
    """The device, compiler and options that a result belongs to."""

    kind: Literal["cpu", "cuda", "opencl"]
    model: str
    isa: str
    threads: int
    cache: Literal["warm", "cold"]
    tf32: bool
    compiler: str
    flags: list[str]
    driver: str
    key: str
    winograd: bool = False


@dataclass(frozen=True)
class Argument:
    name: str
    role: Literal["in", "out", "inout"]
    type: str  # As in a kernel file, such as "f32".
    shape: tuple[int, ...]  # With run-time sizes, the largest.
    constant: bool = False
    dimensions: tuple[Dimension, ...] = field(
        repr=False, default=(), hash=False
    )  # Only with those.


@dataclass(frozen=True)
class Result:
    """docs/commands.md explains the fields."""

    kernel: str
    sizes: dict[str, int]
    status: Literal["found", "adapted", "missing", "failed"]
    time_ms: float | None
    schedule: str | None
    trials: int
    cached: bool
    stale: bool
    error: str | None
    repeat: int = field(repr=False)
    key: str = field(repr=False)
    arguments: list[Argument] = field(repr=False)
    target: Target | None = field(repr=False)
    runs_here: bool | None = field(repr=False)
    config: dict[str, Any] | None = field(repr=False)
    baseline_ms: float | None = field(repr=False)
    roofline_ms: float | None = field(repr=False)
    spread: float | None = field(repr=False)
    gflops: float | None = field(repr=False)
    gbps: float | None = field(repr=False)
    stored_for: list[Target] = field(repr=False, default_factory=list)
    generator: int = field(repr=False, default=0)
    checked_against: Literal["formula", "answers", "default"] = field(repr=False, default="formula")
    run_time_sizes: dict[str, list[int]] = field(repr=False, default_factory=dict)
    parts: list["Result"] = field(repr=False, default_factory=list)

    @property
    def found(self) -> bool:
        return self.status == "found"

    @property
    def label(self) -> str:
        """Such as "gemm[M=8,N=4]"."""
        sizes = ",".join(f"{name}={value}" for name, value in self.sizes.items())
        return f"{self.kernel}[{sizes}]" if sizes else self.kernel


def identity_of(winner: Result) -> str:
    """Changes with its code. A winner that is stored anew has another time."""
    target = winner.target and winner.target.key
    code = winner.schedule, winner.generator
    return repr((winner.key, target, code, winner.time_ms, winner.stale))


def _known_fields(kind: type, line: Mapping[str, Any]) -> dict[str, Any]:
    """A later kerntune may print more, and an earlier one less."""
    return {one.name: line[one.name] for one in fields(kind) if one.name in line}


def read_result(line: Mapping[str, Any]) -> Result:
    nested = {
        "target": line["target"] and Target(**_known_fields(Target, line["target"])),
        "stored_for": [Target(**_known_fields(Target, one)) for one in line.get("stored_for", [])],
        "parts": [read_result(part) for part in line.get("parts", [])],
        "arguments": [
            Argument(
                one["name"],
                one["role"],
                one["type"],
                tuple(one["shape"]),
                bool(one.get("constant")),
                tuple(one.get("dimensions", ())),
            )
            for one in line["arguments"]
        ],
    }
    return Result(**_known_fields(Result, {**line, **nested}))
