"""From tinygrad's devices to kerntune's."""

import ctypes
from typing import Any

from tinygrad.device import Device

from .. import Settings

KINDS = {"CPU": "cpu", "CUDA": "cuda", "CL": "opencl"}


def kind_of(device: str) -> str | None:
    return KINDS.get(device.partition(":")[0])


def chosen_kind(settings: Settings) -> str | None:
    """The user's, if they gave a device."""
    return (settings.get("device") or "").partition(":")[0].lower() or None


def _model_of(device: str) -> str:
    opened: Any = Device[device]
    if kind_of(device) == "opencl":
        return str(opened.device_name).strip()
    from tinygrad.runtime.ops_cuda import check, cuda  # This loads the driver.

    name = ctypes.create_string_buffer(256)
    check(cuda.cuDeviceGetName(name, len(name), opened.cu_device))
    return name.value.decode()


def settings_for(device: str, settings: Settings) -> Settings:
    """A GPU goes by its model, as tinygrad, kerntune and a daemon each number them differently."""
    kind, own = kind_of(device), settings.copy()
    if (settings.get("device") or kind) == kind:
        own["device"] = kind if kind == "cpu" else f"{kind}:{_model_of(device)}"
    # A model may use several kinds of device, and these options suit only one.
    if kind != "cpu":
        own["threads"] = None
    if kind != "cuda":
        own["tf32"] = False
    return own
