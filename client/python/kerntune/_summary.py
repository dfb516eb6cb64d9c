from dataclasses import dataclass


@dataclass(frozen=True)
class Summary:
    """Counts tinygrad's distinct kernels, or the operators of a PyTorch graph."""

    ours: int  # Those that run on kerntune's code, or that were captured.
    tuned: int  # The kernels that this process tuned.
    left: dict[str, int]  # Those that stay with the framework, by reason.
    captured_in: str | None = None
    framework: str = "tinygrad"
    unit: str = "kernel"  # What it counts.

    def __str__(self) -> str:
        total = self.ours + sum(self.left.values())
        share = f"{self.ours} of {total} {self.unit}s"
        if self.captured_in:
            lines = [f"kerntune: captured {share} in {self.captured_in}"]
        else:
            lines = [f"kerntune: {share} are kerntune's; tuned {self.tuned}"]
        for reason, count in sorted(self.left.items(), key=lambda item: -item[1]):
            lines.append(f"  {count} left to {self.framework}: the {self.unit} {reason}")
        return "\n".join(lines)
