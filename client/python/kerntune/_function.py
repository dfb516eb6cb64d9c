import sys
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

from ._binary import Compiled
from ._errors import ArgumentError, InputError
from ._plan import Plan, prepared_for
from ._prepared import Prepared
from ._results import Argument, Result
from ._shapes import as_size, shape_text
from ._shortcut import Given, Manner, shortcut
from ._tensors import as_tensor, device_of, is_counted, is_in_dynamo, is_scalar, is_stand_in

MOST_MANNERS = 16
MOST_PLANS = 4096
MOST_FAULTS = 8

# A graph of PyTorch's can hold only a number that stands for a function.
by_number: WeakValueDictionary[int, "Function"] = WeakValueDictionary()
_numbers = count()


def _signature(result: Result) -> object:
    return tuple((one.name, one.role, one.type, one.constant) for one in result.arguments)


class Function:
    """A loaded kernel. Several threads may call it at once.

    It takes the kernel's tensors in declared order, or by name, and copies none. The `out` tensors
    may be left out, and are then made. It returns the written tensor, or a tuple of several.
    Run-time sizes are read from the shapes, or given by name. The first call with a set of
    `constant` tensors prepares them.
    """

    def __init__(
        self, kernels: Sequence[Compiled], load: Callable[[str], Compiled] | None = None
    ) -> None:
        """The kernels differ in their sizes or devices. `load` gives one for another device."""
        if len({_signature(kernel.result) for kernel in kernels}) > 1:
            raise InputError(
                f"the kernels named {kernels[0].result.kernel} take different arguments; take one "
                f"by its label, such as {kernels[0].result.label!r}"
            )
        self.result: Result = kernels[0].result
        self.results = [kernel.result for kernel in kernels]
        self.arguments: list[Argument] = self.result.arguments
        self._kernels, self._load = list(kernels), load
        self._needed = [argument for argument in self.arguments if argument.role != "out"]
        self._sizes = {name for kernel in kernels for name in kernel.result.run_time_sizes}
        self._plans: dict[Manner, dict[tuple[object, ...], Plan]] = {}
        self._call: Callable[..., Any] = self._check_and_call
        self._prepared: dict[tuple[Compiled, str], Prepared] = {}
        self._number = next(_numbers)
        by_number[self._number] = self

    @property
    def operator(self) -> Any:
        """As a custom operator of PyTorch, which reading this registers."""
        from .torch._custom import operator_of

        return operator_of(self)

    def __repr__(self) -> str:
        listed = [f"{a.role} {a.name}: {a.type}{shape_text(a)}" for a in self.arguments]
        listed += [f"{n}={low}..{high}" for n, (low, high) in self.result.run_time_sizes.items()]
        return f"<kerntune.Function {self.result.kernel}({', '.join(listed)})>"

    def __reduce__(self) -> tuple[Any, ...]:
        """It holds the code. `load` is left out, as its options may hold a token."""
        return Function, (self._kernels,)

    def __deepcopy__(self, _: object) -> "Function":
        return Function(self._kernels, self._load)

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        # torch.compile reads this source, and would take its tensors for ordinary ones.
        if "torch" in sys.modules and is_in_dynamo():
            return self._trace(positional, named)
        return self._call(positional, named)

    def _trace(self, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
        from .torch._custom import traced_call

        return traced_call(self._number, positional, named)

    def _check_and_call(self, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if any(map(is_stand_in, [*positional, *named.values()])):
            return self._trace(positional, named)
        sizes = {name: as_size(name, named[name]) for name in named if name in self._sizes}
        sources = self.bind(len(positional), [name for name in named if name not in sizes])
        values = {
            name: named[source] if isinstance(source, str) else positional[source]
            for name, source in sources.items()
        }
        model = next((value for value in values.values() if not is_scalar(value)), None)
        given = [
            as_tensor(values[a.name], a, model) if a.name in values else None
            for a in self.arguments
        ]
        plan = self._plan(given, sizes, model)
        result = plan.run(given)
        if plan.device == "cpu":
            self._remember(plan, sources, values, sizes)
        return result

    def _remember(
        self,
        plan: Plan,
        sources: dict[str, int | str],
        values: dict[str, Any],
        sizes: dict[str, int],
    ) -> None:
        def manner_of(name: str) -> Given:
            value = values[name]
            dtype = None if is_scalar(value) else value.dtype
            return Given(sources[name], type(value), dtype, is_counted(value))

        names = [argument.name for argument in self.arguments]
        manner = Manner(tuple(manner_of(n) if n in values else None for n in names), tuple(sizes))
        if manner not in self._plans and len(self._plans) < MOST_MANNERS:
            self._call = shortcut(manner, plan, self._plans.setdefault(manner, {}), self._call)
        plans = self._plans.get(manner, {})
        if len(plans) >= MOST_PLANS:
            plans.clear()
        shapes = [values[n].shape for n in names if n in values and not is_scalar(values[n])]
        plans[*shapes, *sizes.values()] = plan

    def bind(self, positional: int, named: list[str]) -> dict[str, int | str]:
        """For each argument that is given, its position or its name in the call."""
        names = [argument.name for argument in self.arguments]
        needed = [argument.name for argument in self._needed]
        order = needed if positional <= len(needed) else names
        given: dict[str, int | str] = dict(zip(order, range(positional), strict=False))
        given |= {name: name for name in named}
        faults = [
            *(f"no tensor is named {name}" for name in named if name not in names),
            *(f"{name} is given twice" for name in order[:positional] if name in named),
            *(f"{name} is missing" for name in needed if name not in given),
        ]
        if positional > len(names):
            faults.append(f"{positional} tensors are too many")
        if faults:
            raise ArgumentError(f"{', and '.join(faults)}, in a call of {self!r}")
        return given

    def _plan(self, given: list[Any], sizes: dict[str, int], model: Any) -> Plan:
        device = device_of(model)
        plans, faults = [], []
        for kernel in self._kernels_for(device):
            prepared = self._prepared.setdefault((kernel, device), prepared_for(kernel, device))
            try:
                plans.append(Plan(kernel, given, sizes, model, prepared))
            except ArgumentError as fault:
                faults.append(str(fault))
        if len(plans) > 1:
            raise ArgumentError(
                f"these tensors fit {self.result.kernel} at several sizes; take one from the "
                f"library by its label, such as {plans[0].kernel.result.label!r}"
            )
        if not plans:
            raise ArgumentError("; or ".join(list(dict.fromkeys(faults))[:MOST_FAULTS]))
        return plans[0]

    def _kernels_for(self, device: str) -> list[Compiled]:
        kind = device.partition(":")[0]
        if not any(kernel.kind == kind for kernel in self._kernels):
            if self._load is None:
                loaded = self._kernels[0].kind
                raise ArgumentError(f"the tensors are on {device}, but the kernel is for {loaded}")
            self._kernels.append(self._load(kind))
        return [kernel for kernel in self._kernels if kernel.kind == kind]
