from dataclasses import dataclass


@dataclass(frozen=True)
class Summary:
    """Counts distinct kernels."""

    ours: int  # Those that run on kerntune's code, or that were captured.
    tuned: int  # Those that this process tuned.
    left: dict[str, int]  # Those that stay with tinygrad, by reason.
    captured_in: str | None = None

    def __str__(self) -> str:
        total = self.ours + sum(self.left.values())
        if self.captured_in:
            lines = [f"kerntune: captured {self.ours} of {total} kernels in {self.captured_in}"]
        else:
            lines = [f"kerntune: {self.ours} of {total} kernels are kerntune's; tuned {self.tuned}"]
        for reason, count in sorted(self.left.items(), key=lambda item: -item[1]):
            lines.append(f"  {count} left to tinygrad: the kernel {reason}")
        return "\n".join(lines)
