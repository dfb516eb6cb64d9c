"""Tunes tensor kernels, and loads the winners as functions of NumPy arrays and PyTorch tensors."""

from pkgutil import extend_path

from ._commands import load, lookup, submit, tune
from ._errors import ArgumentError, Error, InputError, NotCachedError, TuningError
from ._function import Function
from ._kernels import Library, load_library
from ._options import Options, SearchOptions, Settings
from ._results import Argument, Result, Target
from .kernel_tuner._tune import tune_kernel

# Stubs that protoc generates from our .proto files are in `kerntune/v1`, in a folder of the user's.
__path__ = extend_path(__path__, __name__)

__all__ = [
    "Argument",
    "ArgumentError",
    "Error",
    "Function",
    "InputError",
    "Library",
    "NotCachedError",
    "Options",
    "Result",
    "SearchOptions",
    "Settings",
    "Target",
    "TuningError",
    "load",
    "load_library",
    "lookup",
    "submit",
    "tune",
    "tune_kernel",
]
