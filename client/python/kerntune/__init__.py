"""Tunes tensor kernels, and loads the winners as functions of NumPy arrays and PyTorch tensors."""

from ._commands import load, lookup, submit, tune
from ._errors import ArgumentError, Error, InputError, NotCachedError, TuningError
from ._function import Function
from ._options import Options, SearchOptions, Settings
from ._results import Argument, Result, Target
from .kernel_tuner._tune import tune_kernel

__all__ = [
    "Argument",
    "ArgumentError",
    "Error",
    "Function",
    "InputError",
    "NotCachedError",
    "Options",
    "Result",
    "SearchOptions",
    "Settings",
    "Target",
    "TuningError",
    "load",
    "lookup",
    "submit",
    "tune",
    "tune_kernel",
]
