from collections.abc import Sequence

from ._results import Result


class Error(Exception):
    """A failure at run time, such as a server that does not answer. The others derive from it."""


class InputError(Error, ValueError):
    """A kernel, a schedule, a space or an option is wrong."""


class NotCachedError(Error, LookupError):
    """The kernel has not been tuned for this target."""


class ArgumentError(Error, TypeError, ValueError):
    """A loaded kernel was called with tensors that do not fit it."""


class TuningError(Error):
    """Tuning began, but left some kernels without a result. `results` has what there is."""

    def __init__(self, message: str, results: Sequence[Result] = ()) -> None:
        super().__init__(message)
        self.results = list(results)
