"""ResNet-50 for inference, with timm's names for its weights, over any library's operations."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

BLOCKS = (3, 4, 6, 3)


@dataclass(frozen=True)
class ResNet50:
    weights: Mapping[str, Any]
    conv: Callable[..., Any]  # Takes an image, filters, `stride` and `padding`.
    norm: Callable[..., Any]  # Takes an image, a mean, a variance, a weight and a bias.
    max_pool: Callable[..., Any]  # Takes an image, a size, a stride and `padding`.

    def layer(self, x: Any, conv: str, norm: str, stride: int = 1) -> Any:
        filters = self.weights[f"{conv}.weight"]
        x = self.conv(x, filters, stride=stride, padding=filters.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return self.norm(x, *(self.weights[f"{norm}.{part}"] for part in parts))

    def block(self, x: Any, name: str, stride: int) -> Any:
        y = self.layer(x, f"{name}.conv1", f"{name}.bn1").relu()
        y = self.layer(y, f"{name}.conv2", f"{name}.bn2", stride).relu()
        y = self.layer(y, f"{name}.conv3", f"{name}.bn3")
        if f"{name}.downsample.0.weight" in self.weights:
            x = self.layer(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return (x + y).relu()

    def __call__(self, image: Any) -> Any:
        x = self.max_pool(self.layer(image, "conv1", "bn1", 2).relu(), 3, 2, padding=1)
        for stage, blocks in enumerate(BLOCKS, 1):
            for block in range(blocks):
                x = self.block(x, f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1)
        return x.mean((2, 3)) @ self.weights["fc.weight"].T + self.weights["fc.bias"]
