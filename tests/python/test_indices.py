"""A recovered layout addresses the same elements as the flat index that it came from."""

import itertools
import operator
import random
from math import prod

from kerntune.tinygrad import _indices as indices
from tinygrad.uop.ops import Ops, UOp

OPERATORS = {
    Ops.ADD: operator.add,
    Ops.MUL: operator.mul,
    Ops.CMPLT: operator.lt,
    Ops.CMPNE: operator.ne,
}


def evaluate(node, point):
    if node in point:
        return point[node]
    if node.op is Ops.CONST:
        return node.arg
    return OPERATORS[node.op](*(evaluate(side, point) for side in node.src))


def value_of(linear, point):
    return linear.offset + sum(factor * point[atom] for atom, factor in linear.terms)


def random_access(rng, axes):
    """Windows into a padded tensor, some reversed, and tests of which some are beside the point."""
    index, stride, tests = UOp.const(rng.choice([0, 0, 3])), 1, []
    for _ in range(rng.randint(1, 3)):
        size, position = rng.randint(2, 7), UOp.const(rng.randint(-2, 2))
        for axis in rng.sample(axes, rng.randint(1, 2)):
            position = position + axis * rng.choice([1, 1, 2, 3, -1, -2])
        scale = rng.choice([1, 1, 2, -3])
        tests += rng.sample(
            [(position < 0).ne(True), position < size, position * scale < rng.randint(-4, 6)],
            rng.randint(0, 3),
        )
        index, stride = index + position * stride, stride * size
    return index, stride + rng.choice([0, 5, 200]), tests


def test_layouts_agree_with_flat_indices():
    guarded = 0
    for seed in range(1500):
        rng = random.Random(seed)
        axes = [UOp.range(rng.randint(2, 4), n) for n in range(4)]
        index, elements, tests = random_access(rng, axes)
        facts = [test for test in tests if rng.random() < 0.3]
        known = indices.with_conditions({}, facts)
        guards = indices.with_conditions({}, tests)
        layout = indices.layout_of(indices.linear_of(index), elements, guards, known)
        if layout is None:
            continue
        assert 0 <= layout.offset <= elements - prod(layout.shape), seed
        absorbed = {dimension.guard for dimension in layout.dimensions}
        guarded += absorbed != {None}
        own = [test for test in tests if (indices.bound_of(test) or [0])[0] in absorbed]
        for values in itertools.product(*(range(axis.vmax + 1) for axis in axes)):
            point = dict(zip(axes, values, strict=True))
            if not all(evaluate(fact, point) for fact in facts):
                continue
            assert all(
                evaluate(test, point) for test in tests if indices.follows(test, known)
            ), seed
            flat, inside = 0, True
            for dimension in layout.dimensions:
                position = value_of(dimension.index, point)
                flat = flat * dimension.size + position
                inside &= 0 <= position < dimension.size
            assert inside == all(evaluate(test, point) for test in own), seed
            assert not inside or layout.offset + flat == evaluate(index, point), seed
    assert guarded > 100
