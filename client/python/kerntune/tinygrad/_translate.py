"""From one of tinygrad's kernels to the kernel language."""

from dataclasses import dataclass, field, replace
from functools import partial, reduce
from math import prod

from tinygrad import codegen
from tinygrad.dtype import dtypes
from tinygrad.uop.ops import AxisType, GroupOp, Ops, UOp, graph_rewrite

from .._formula import Formula, binary, call, logical_not, number, text_of
from . import _indices as indices
from ._indices import Bounds, Dimension, Layout, Linear, is_variable
from ._operations import (
    REDUCTIONS,
    Untranslatable,
    arithmetic,
    bitcast,
    in_type,
    literal,
    narrowed,
    needs_equal_bits,
    type_name,
)
from ._placement import Placement, placement_of

MOST_NODES = 5000
PLAIN_AXES = (AxisType.WEAK, AxisType.LOOP, AxisType.REDUCE)
# kerntune can bound an index that is made of these.
INDEX_OPERATIONS = (Ops.RANGE, Ops.CONST, Ops.ADD, Ops.MUL, Ops.FLOORDIV, Ops.FLOORMOD)
MOST_SIZES = 8


@dataclass(frozen=True)
class View:
    """A tensor within one of the buffers of tinygrad's call. Inputs may overlap."""

    slot: int
    offset: int  # In elements.
    offset_bytes: int
    type: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Translation:
    body: str  # The lines between a kernel's braces.
    arguments: list[View]  # The last is written.
    steps: int  # Of its largest nest of loops.
    constant_slots: frozenset[int]
    sizes: list[UOp]  # What each run-time size stands for.
    may_be_empty: bool  # Whether a length may be 0, which is outside its size's range.
    placement: Placement | None  # Unless the kernel writes the buffer itself.


@dataclass(frozen=True)
class Scope:
    axes: dict[UOp, Formula]
    # What the `where`s around a value have tested. Elsewhere the value is not used.
    known: Bounds = field(default_factory=dict)

    def key_for(self, node: UOp) -> object:
        known = [
            bound
            for bound in self.known.items()
            if any(atom.ranges.keys() & node.ranges.keys() for atom, _ in bound[0])
            or not any(atom.ranges for atom, _ in bound[0])
        ]
        return node, tuple(self.axes.get(axis) for axis in node.ranges), frozenset(known)


def _extent(axis: UOp) -> int:
    """The most that it can be."""
    if axis.op is not Ops.RANGE or axis.arg[-1] not in PLAIN_AXES:
        raise Untranslatable("has a schedule of its own")
    return int(axis.src[0].vmax)


def _view(buffer: UOp, layout: Layout) -> View:
    offset = layout.offset * buffer.dtype.itemsize
    return View(buffer.arg.slot, layout.offset, offset, type_name(buffer.dtype), layout.shape)


def _access(element: UOp) -> tuple[UOp, Linear, list[UOp]]:
    """An element's buffer, its flat index, and the conditions of its gate."""
    if element.op is not Ops.INDEX or len(element.src) != 2 or element.src[0].op is not Ops.PARAM:
        raise Untranslatable("has buffers of its own")
    buffer, index = element.src
    return buffer, indices.linear_of(index.get_idx()), list(indices.conjuncts(index.get_valid()))


class _Translator:
    def __init__(self, target: UOp, loops: tuple[UOp, ...], alignment: int) -> None:
        self.alignment = alignment
        self.output, self.output_index, self.gate = _access(target)
        self.sizes: dict[UOp, tuple[str, int]] = {}  # The name and the least value of each.
        self.placement: Placement | None = None
        long = [axis for axis in loops if _extent(axis) > 1 or axis.src[0].op is not Ops.CONST]
        if any(map(is_variable, target.toposort())):
            placement = placement_of(self.output_index, target, long)
            self.placement = None if placement.is_dense() else placement
            order = list(placement.axes)
            offset = 0 if self.placement else placement.start.offset
            layout = Layout(offset, [Dimension(Linear(), 0, _extent(axis)) for axis in order])
        else:
            order, layout = self.plain_output(long)
        self.output_view = _view(self.output, layout)
        if self.output_view.offset_bytes % alignment:
            raise Untranslatable(f"has a buffer that is not aligned to {alignment} bytes")
        self.output_shape = ", ".join(map(self.extent, order))
        axes = {axis: Formula(f"i{n}") for n, axis in enumerate(order)}
        self.target = f"Y[{', '.join(axis.template for axis in axes.values())}]"
        self.scope = Scope({axis: call("i64", number(0)) for axis in loops} | axes)
        self.reads_output = False
        self.inputs: dict[View, str] = {}
        self.reduction_axes = 0
        self.formulas: dict[object, Formula] = {}

    def plain_output(self, loops: list[UOp]) -> tuple[list[UOp], Layout]:
        layout = indices.layout_of(self.output_index, self.output.max_numel(), {}, {})
        plain = {Linear(((axis, 1),)): axis for axis in loops}
        sizes = {index: _extent(axis) for index, axis in plain.items()}
        if layout is None or {d.index: d.size for d in layout.dimensions} != sizes:
            raise Untranslatable("writes scattered elements")
        return [plain[dimension.index] for dimension in layout.dimensions], layout

    def size(self, node: UOp, least: int) -> str:
        """A whole extent is one size, so that kerntune tunes by its values."""
        if not dtypes.is_int(node.dtype) or max(-node.vmin, node.vmax) > dtypes.int32.max:
            raise Untranslatable("has a variable that is not an integer of 32 bits")
        if any(part.op in (Ops.RANGE, Ops.INDEX) for part in node.toposort()):
            raise Untranslatable("has a loop whose length depends on another, or on data")
        name, known = self.sizes.get(node, (f"N{len(self.sizes)}", least))
        self.sizes[node] = name, max(known, least)
        if len(self.sizes) > MOST_SIZES:
            raise Untranslatable(f"has more than {MOST_SIZES} variables")
        return name

    def extent(self, axis: UOp) -> str:
        length = axis.src[0]
        is_fixed = _extent(axis) == length.vmin
        return str(_extent(axis)) if is_fixed else self.size(length, max(1, int(length.vmin)))

    def stored(self, node: UOp) -> Formula:
        """Where the store's gate is shut, the output keeps what it held."""
        (value,) = in_type([node], self.output.dtype, partial(self.value, scope=self.scope))
        stored = self.where(self.gate, value, Formula(self.target), self.scope)
        self.reads_output |= stored is not value
        return stored

    def value(self, node: UOp, scope: Scope) -> Formula:
        if node.op is Ops.RANGE:
            return scope.axes[node]
        key = scope.key_for(node)
        if key not in self.formulas:
            if len(self.formulas) > MOST_NODES:
                raise Untranslatable("is too long")
            self.formulas[key] = self.new_value(node, scope)
        return self.formulas[key]

    def new_value(self, node: UOp, scope: Scope) -> Formula:
        translate = partial(self.value, scope=scope)
        if needs_equal_bits(node):
            raise Untranslatable("must round exactly as another does, as in an argmax")
        if is_variable(node):
            name = Formula(self.size(node, int(node.vmin)))
            return name if type_name(node.dtype) == "i64" else call(type_name(node.dtype), name)
        if node.op is Ops.CONST:
            return call(type_name(node.dtype), literal(node))
        if node.op is Ops.CAST:
            return in_type(node.src, node.dtype, translate)[0]
        if node.op is Ops.BITCAST:
            return bitcast(node, translate)
        if node.op is Ops.INDEX:
            return self.load(node, [], narrowed(number(0), node.dtype), scope)
        if node.op is Ops.WHERE:
            return self.choice(node, scope)
        if node.op is Ops.REDUCE:
            return self.reduction(node, scope)
        if (opposite := indices.negated(node)) is not None and opposite.dtype is dtypes.bool:
            return logical_not(translate(opposite))
        if node.op in GroupOp.ALU:
            return arithmetic(node, translate)
        raise Untranslatable(f"uses the operation {node.op.name}")

    def reduction(self, node: UOp, scope: Scope) -> Formula:
        axes = {axis: Formula(f"k{self.reduction_axes + n}") for n, axis in enumerate(node.src[1:])}
        self.reduction_axes += len(axes)
        term = self.value(node.src[0], replace(scope, axes=scope.axes | axes))
        loops = ", ".join(f"{name.template} < {self.extent(axis)}" for axis, name in axes.items())
        return narrowed(Formula(f"{REDUCTIONS[node.arg[0]]}({loops}: {{}})", (term,)), node.dtype)

    def where(self, tests: list[UOp], chosen: Formula, other: Formula, scope: Scope) -> Formula:
        left = [self.value(test, scope) for test in tests if not indices.follows(test, scope.known)]
        if not left:
            return chosen
        return call("where", reduce(lambda a, b: binary(a, "and", b), left), chosen, other)

    def choice(self, node: UOp, scope: Scope) -> Formula:
        condition, chosen, other = node.src
        tests = list(indices.conjuncts(condition))
        inside = replace(scope, known=indices.with_conditions(scope.known, tests))
        if chosen.op is Ops.INDEX and other.op is Ops.CONST and chosen.dtype is node.dtype:
            gate = _access(chosen)[2]
            if other.arg == 0 or all(indices.follows(test, inside.known) for test in gate):
                padding = narrowed(literal(other), node.dtype)
                return self.load(chosen, tests, padding, scope)
        (first,) = in_type([chosen], node.dtype, partial(self.value, scope=inside))
        (second,) = in_type([other], node.dtype, partial(self.value, scope=scope))
        return self.where(tests, first, second, scope)

    def load(self, element: UOp, tests: list[UOp], padding: Formula, scope: Scope) -> Formula:
        """Gives `padding` unless the element's gate and `tests` hold."""
        buffer, index, gate = _access(element)
        tests = list(dict.fromkeys(tests + gate))
        if buffer.arg.slot == self.output.arg.slot:
            if index != self.output_index:
                raise Untranslatable("reads other elements of the buffer that it writes")
            self.reads_output = True
            return self.where(tests, Formula(self.target), padding, scope)

        size = buffer.max_numel()
        layout = indices.layout_of(index, size, indices.with_conditions({}, tests), scope.known)
        if layout is None or _view(buffer, layout).offset_bytes % self.alignment:
            layout = Layout(0, [Dimension(index, 1, size)])
        guards = {dimension.guard for dimension in layout.dimensions}
        tests = [
            t for t in tests if (bound := indices.bound_of(t)) is None or bound[0] not in guards
        ]
        name = self.inputs.setdefault(_view(buffer, layout), f"X{len(self.inputs)}")
        operands = [self.index(dimension.index, scope) for dimension in layout.dimensions]
        template = ", ".join(["{}"] * len(operands))
        if not all(map(_is_provably_in_range, layout.dimensions)):
            template += " else {}"
            operands.append(padding)
        return self.where(tests, Formula(f"{name}[{template}]", tuple(operands)), padding, scope)

    def index(self, index: Linear, scope: Scope) -> Formula:
        translate = partial(self.value, scope=scope)
        terms = [(n, in_type([atom], dtypes.int64, translate)[0]) for atom, n in index.terms]
        parts = [
            (factor, value if abs(factor) == 1 else binary(number(abs(factor)), "*", value))
            for factor, value in sorted(terms, key=lambda term: (-term[0], term[1].template))
        ]
        if parts and parts[0][0] > 0:
            total = parts.pop(0)[1]
            parts += [(index.offset, number(abs(index.offset)))] * (index.offset != 0)
        else:
            total = number(index.offset)
        for sign, part in parts:
            total = binary(total, "+" if sign > 0 else "-", part)
        return total


def _is_provably_in_range(dimension: Dimension) -> bool:
    terms = dimension.index.terms
    nodes = (node for atom, _ in terms for node in atom.toposort(lambda one: not is_variable(one)))
    return dimension.is_always_in_range() and all(map(_is_bounded_alike, nodes))


def _is_bounded_alike(node: UOp) -> bool:
    if node.op in (Ops.FLOORDIV, Ops.FLOORMOD) and any(map(is_variable, node.src[1].toposort())):
        return False
    return node.op in INDEX_OPERATIONS


def _block_of(node: UOp) -> int | None:
    """The size of the whole blocks into which a `//` or `%` cuts a reduction's axis."""
    if node.op not in (Ops.FLOORDIV, Ops.FLOORMOD):
        return None
    axis, size = node.src
    if axis.op is not Ops.RANGE or axis.arg[-1] is not AxisType.REDUCE or size.op is not Ops.CONST:
        return None
    if axis.src[0].op is not Ops.CONST:
        return None
    return size.arg if 1 < size.arg < _extent(axis) and _extent(axis) % size.arg == 0 else None


def _split_into_blocks(sink: UOp) -> UOp:
    """With an axis for the blocks and one within them, quantized weights have linear indices."""
    while cuts := [(size, node.src[0]) for node in sink.toposort() if (size := _block_of(node))]:
        size, axis = max(cuts, key=lambda cut: cut[0])
        outer, inner = (
            axis.replace(
                src=(axis.src[0].const_like(extent),), arg=(*axis.arg[:-1], n, axis.arg[-1])
            )
            for n, extent in enumerate((_extent(axis) // size, size))
        )
        sink = graph_rewrite(
            sink.substitute({axis: outer * size + inner}), codegen.pm_flatten_range
        )
        sink = graph_rewrite(sink, codegen.sym + codegen.pm_flatten_range)
    return sink


def _simplified(sink: UOp) -> UOp:
    """As tinygrad's own lowering begins. It turns a sum over a whole table into a gather."""
    sink = graph_rewrite(sink, codegen.pm_mops, bottom_up=True)
    sink = graph_rewrite(sink, codegen.pm_load_collapse)
    sink = graph_rewrite(sink, codegen.sym + codegen.pm_flatten_range)
    return _split_into_blocks(sink)


def _only_store(sink: UOp) -> tuple[UOp, tuple[UOp, ...]]:
    statement = sink.src[0]
    loops: tuple[UOp, ...] = ()
    while statement.op is Ops.END:
        statement, loops = statement.src[0], loops + statement.src[1:]
    if len(sink.src) != 1 or statement.op is not Ops.STORE or len(statement.src) != 2:
        raise Untranslatable("is not one plain store")
    return statement, loops


def translate(sink: UOp, frozen_slots: frozenset[int], alignment: int = 1) -> Translation:
    """Each tensor starts a multiple of `alignment` bytes into its buffer."""
    if sink.tag is not None or sink.arg.opts_to_apply is not None:
        raise Untranslatable("has a schedule of its own")
    sink = _simplified(sink)
    store, loops = _only_store(sink)
    translator = _Translator(store.src[0], loops, alignment)
    output = translator.output_view
    try:
        value = text_of(translator.stored(store.src[1]))
    except RecursionError:
        raise Untranslatable("is too long") from None
    if translator.placement and translator.reads_output:
        raise Untranslatable("updates scattered elements")
    constants = frozen_slots & {view.slot for view in translator.inputs}
    lines = [
        f"size {name} = range({least}, {int(node.vmax)})"
        for node, (name, least) in translator.sizes.items()
    ]
    lines += [
        f"in {name}: {view.type}{list(view.shape)}{' constant' * (view.slot in constants)}"
        for view, name in translator.inputs.items()
    ]
    role = "inout" if translator.reads_output else "out"
    lines += [
        f"{role} Y: {output.type}[{translator.output_shape}]",
        f"{translator.target} = {value}",
    ]
    steps = max(prod(map(_extent, node.ranges)) for node in sink.toposort())
    body = "".join(f"  {line}\n" for line in lines)
    arguments, sizes = [*translator.inputs, output], list(translator.sizes)
    may_be_empty = any(node.vmin < least for node, (_, least) in translator.sizes.items())
    return Translation(body, arguments, steps, constants, sizes, may_be_empty, translator.placement)
