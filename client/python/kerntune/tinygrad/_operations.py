"""tinygrad's types and arithmetic in the kernel language."""

from collections.abc import Callable, Sequence

from tinygrad.dtype import DType, dtypes, least_upper_dtype
from tinygrad.uop.ops import GroupOp, Ops, UOp

from .._formula import Formula, binary, call, negative, number


class Untranslatable(Exception):
    """Its message completes "the kernel stays with tinygrad, as it ..."."""


TYPES = {
    dtypes.float64: "f64",
    dtypes.float32: "f32",
    dtypes.weakfloat: "f32",
    dtypes.float16: "f16",
    dtypes.bfloat16: "bf16",
    dtypes.int64: "i64",
    dtypes.weakint: "i64",
    dtypes.int32: "i32",
    dtypes.int16: "i16",
    dtypes.int8: "i8",
    dtypes.uint32: "u32",
    dtypes.uint16: "u16",
    dtypes.uint8: "u8",
    dtypes.bool: "bool",
}
# kerntune computes these in a wider type, so each result is cast back.
WIDER_INTEGERS = {"i16": "i32", "i8": "i32", "u32": "i64", "u16": "i32", "u8": "i32"}
NARROW = {"f16", "bf16", "bool", *WIDER_INTEGERS}

BIT_OPERATORS = {Ops.AND: "&", Ops.OR: "|", Ops.XOR: "^", Ops.SHL: "<<", Ops.SHR: ">>"}
OPERATORS = {
    **BIT_OPERATORS,
    Ops.ADD: "+",
    Ops.SUB: "-",
    Ops.MUL: "*",
    Ops.FDIV: "/",
    Ops.FLOORDIV: "//",
    Ops.FLOORMOD: "%",
    Ops.CMPLT: "<",
    Ops.CMPNE: "!=",
    Ops.CMPEQ: "==",
}
LOGIC = {Ops.AND: "and", Ops.MUL: "and", Ops.OR: "or", Ops.ADD: "or", Ops.MAX: "or", Ops.XOR: "!="}
FUNCTIONS = {Ops.EXP2: "exp2", Ops.LOG2: "log2", Ops.SIN: "sin", Ops.SQRT: "sqrt", Ops.POW: "pow"}
REDUCTIONS = {Ops.ADD: "sum", Ops.MUL: "prod", Ops.MAX: "max"}
DIVISIONS = (Ops.FLOORDIV, Ops.FLOORMOD, Ops.CDIV, Ops.CMOD)
# A constant gives the same result in these whether or not it is wrapped to their type first.
WRAPPING = (Ops.ADD, Ops.SUB, Ops.MUL)
# Every compiler gives these the same bits.
EXACT = (Ops.WHERE, Ops.MAX, Ops.CAST, Ops.BITCAST, Ops.TRUNC)

Translate = Callable[[UOp], Formula]


def type_name(dtype: DType) -> str:
    if dtype not in TYPES:
        raise Untranslatable(f"uses the type {dtype.name}")
    return TYPES[dtype]


def narrowed(formula: Formula, dtype: DType) -> Formula:
    return call(TYPES[dtype], formula) if type_name(dtype) in NARROW else formula


def literal(constant: UOp) -> Formula:
    """tinygrad, too, gives 0 for a value that is still undefined after simplifying."""
    return number(0 if constant.is_invalid else constant.arg)


def in_type(nodes: Sequence[UOp], dtype: DType, translate: Translate) -> list[Formula]:
    """Operands that meet in one operation. A literal takes the type of one that is not."""
    name = type_name(dtype)
    has_type = name not in NARROW and any(node.op is not Ops.CONST for node in nodes)

    def operand(node: UOp) -> Formula:
        if node.op is Ops.CONST:
            return literal(node) if has_type else call(name, literal(node))
        if node.dtype is dtypes.weakfloat and name == "f64":
            raise Untranslatable("has an untyped float among doubles")
        if dtypes.is_float(node.dtype) and name in WIDER_INTEGERS:  # tinygrad's cast wraps.
            return call(name, call(WIDER_INTEGERS[name], translate(node)))
        return translate(node) if type_name(node.dtype) == name else call(name, translate(node))

    return list(map(operand, nodes))


def bitcast(node: UOp, translate: Translate) -> Formula:
    """tinygrad has by now made shifts and sums of a bit cast that changes the size."""
    (source,) = node.src
    if dtypes.bool in (source.dtype, node.dtype) or source.dtype.itemsize != node.dtype.itemsize:
        raise Untranslatable(f"takes the bits of {source.dtype.name} as {node.dtype.name}")
    name, value = type_name(source.dtype), translate(source)
    if dtypes.is_int(source.dtype) and dtypes.is_int(node.dtype):
        return call(type_name(node.dtype), value)
    # The cast around the operand gives its size.
    sized = value if value.template == f"{name}({{}})" else call(name, value)
    return call("bitcast", sized, Formula(type_name(node.dtype)))


def _limits(node: UOp) -> tuple[float, float]:
    """tinygrad's own limits ignore wrapping."""
    if node.dtype is dtypes.weakint or node.dtype.min <= node.vmin <= node.vmax <= node.dtype.max:
        return node.vmin, node.vmax
    return node.dtype.min, node.dtype.max


def _formula_of(node: UOp, operands: list[Formula]) -> Formula:
    a, b = operands[0], operands[-1]
    if node.op in OPERATORS:
        return binary(a, OPERATORS[node.op], b)
    if node.op in FUNCTIONS:
        return call(FUNCTIONS[node.op], *operands)
    if node.op is Ops.NEG:
        return negative(a)
    if node.op is Ops.RECIPROCAL:
        return binary(number(1), "/", a)
    if node.op is Ops.MAX:  # Unlike `maximum`, this need not pass NaN on.
        return call("where", binary(a, "<", b), b, a)
    if node.op is Ops.TRUNC and dtypes.is_float(node.dtype):
        up = negative(call("floor", negative(a)))
        return call("where", binary(a, "<", number(0)), up, call("floor", a))
    if node.op in (Ops.CDIV, Ops.CMOD) and min(_limits(side)[0] for side in node.src) >= 0:
        return binary(a, "//" if node.op is Ops.CDIV else "%", b)
    raise Untranslatable(f"uses the operation {node.op.name}")


def _check_integers(node: UOp, dtype: DType) -> None:
    low, high = _limits(node.src[-1])
    # tinygrad's own kernel would die on the test data.
    if node.op in DIVISIONS and low <= 0 <= high:
        raise Untranslatable("divides by an integer that may be 0")
    # tinygrad's result is then undefined.
    if node.op in (Ops.SHL, Ops.SHR) and not 0 <= low <= high < min(dtype.bitsize, 64):
        raise Untranslatable("shifts by a count that may be out of range")
    constants = [side.arg for side in node.src if side.op is Ops.CONST and not side.is_invalid]
    if node.op not in WRAPPING and not all(dtype.min <= one <= dtype.max for one in constants):
        raise Untranslatable("has a constant that its type cannot hold")


def arithmetic(node: UOp, translate: Translate) -> Formula:
    compares = node.op in GroupOp.Comparison
    dtype = least_upper_dtype(*(side.dtype for side in node.src)) if compares else node.dtype
    if type_name(dtype) in ("i64", "i32", *WIDER_INTEGERS):
        _check_integers(node, dtype)
    operands = in_type(node.src, dtype, translate)
    if compares:
        return _formula_of(node, operands)
    if node.dtype is dtypes.bool and node.op in LOGIC:
        return binary(operands[0], LOGIC[node.op], operands[1])
    return narrowed(_formula_of(node, operands), node.dtype)


def _is_rounded(value: UOp) -> bool:
    """Whether it is a float that two compilers may compute differently."""
    if not dtypes.is_float(value.dtype) or value.op in (Ops.CONST, Ops.INDEX):
        return False
    return value.op not in EXACT or any(map(_is_rounded, value.src))


def needs_equal_bits(node: UOp) -> bool:
    """An argmax is two kernels that compute the same values: one finds their maximum, and the
    other finds which equals it. They agree only if they round alike."""
    if node.op is Ops.REDUCE:
        return node.arg[0] is Ops.MAX and _is_rounded(node.src[0])
    if node.op not in GroupOp.Comparison or any(side.op is Ops.CONST for side in node.src):
        return False
    left, right = map(_is_rounded, node.src)
    if node.op is Ops.CMPLT:  # As in `p >= p.max()`, where the maximum is loaded.
        return left != right
    return node.src[0] is not node.src[1] and (left or right)
