"""Terms as instructions for a small stack machine, which works in double-double.

Rounding powers and products to float64 first would cost NIST's Filip problem six digits.
"""

import math
from collections.abc import Iterator

import numpy as np

from livefit.algebra import double_double as dd
from livefit.design import inputs, rows
from livefit.design.layout import Layout
from livefit.formula.expressions import Category, Expression, Input, Operation
from livefit.jit import Floats, Ints, inner_kernel, lean_kernel, unsigned

SMALLEST, LARGEST = 1e-100, 1e100
"""The magnitudes, besides 0, whose products and sums keep every digit."""
UNSEEN = -1.0
"""In place of a level's rank."""

_MAX_EXACT_POWER = 64
_OPERATIONS = ("+", "-", "*", "/", "**", "negate", "log", "log1p", "sqrt", "abs", "sin", "cos")
_ADD, _SUBTRACT, _MULTIPLY, _DIVIDE, _POWER, _NEGATE, _LOG, _LOG1P, _SQRT, _ABS, _SIN = range(11)
_INPUT, _CONSTANT, _LEVEL = range(-3, 0)

Instruction = tuple[int, int, float]
_STEP = np.dtype([("code", "i8"), ("argument", "i8"), ("constant", "f8"), ("column", "i8")])
"""A term's last instruction has the column, or the first of the columns, that its value goes to."""


def compile_terms(layout: Layout) -> np.ndarray:
    formula, program, ends, column = layout.formula, list[Instruction](), {}, 1
    sources = formula.inputs
    for term in [*formula.terms, formula.target]:
        stride = 1
        for category in term.categories:
            program.append((_LEVEL, sources.index(category), stride))
            stride *= layout.level_count(category)
        first, *others = [f for f in term.factors if not isinstance(f, Category)] or [1.0]
        program += _instructions(first, sources)
        for factor in others:
            program += [*_instructions(factor, sources), (_MULTIPLY, 0, 0)]
        ends[len(program) - 1] = column
        column += stride
    return np.array([(*step, ends.get(i, 0)) for i, step in enumerate(program)], _STEP)


def _instructions(expression: Expression, sources: list[Input]) -> Iterator[Instruction]:
    if isinstance(expression, float):
        yield _CONSTANT, 0, expression
    elif not isinstance(expression, Operation):
        yield _INPUT, sources.index(expression), 0
    else:
        for operand in expression.operands:
            yield from _instructions(operand, sources)
        if expression.name != "I":
            yield _OPERATIONS.index(expression.name), 0, 0


def new_stack(program: np.ndarray) -> Floats:
    return np.empty((2, len(program)))


@lean_kernel
def evaluate(
    program: np.ndarray, stack: Floats, values: Floats, out: Floats, rejects: Ints
) -> bool:
    """Fill `out` with rows. Says whether any row is rejected.

    A reject is marked by the term's number from 1: positive if out of range, negative if undefined.
    """
    any_reject = False
    for i in range(len(out)):
        rejects[i] = _evaluate_row(program, values, i, out, stack)
        any_reject |= rejects[i] != 0
    return any_reject


@inner_kernel
def _evaluate_row(program: np.ndarray, values: Floats, i: int, out: Floats, stack: Floats) -> int:
    z = out[i]
    for column in range(z.shape[1]):
        z[0, column] = z[1, column] = 0.0
    z[0, 0], z[rows.WEIGHT], z[rows.TIME] = 1.0, values[inputs.WEIGHT, i], values[inputs.TIME, i]
    top, depth, term, offset = (0.0, 0.0), 0, 1, 0
    missing = unseen = False
    for index in range(len(program)):
        step = program[index]
        if step.code == _INPUT and step.column and not (depth or offset or missing or unseen):
            # The usual term, a bare field of ordinary size, needs none of what follows.
            value = values[unsigned(step.argument), i]
            if SMALLEST <= abs(value) <= LARGEST:
                z[0, unsigned(step.column)], term = value, term + 1
                continue
        if step.code <= _CONSTANT:
            if depth:
                dd.store(stack, depth, top)
            value = values[unsigned(step.argument), i] if step.code == _INPUT else step.constant
            top, depth = (value, 0.0), depth + 1
            if not abs(value) < math.inf:
                if not math.isnan(value):
                    return term
                missing = True
        elif step.code == _LEVEL:
            rank = values[step.argument, i]
            missing, unseen = missing or math.isnan(rank), unseen or rank == UNSEEN
            offset += int(rank * step.constant) if rank > 0 else 0
        elif step.code <= _POWER:
            depth -= 1
            top = _combine(step.code, dd.load(stack, depth), top)
        else:
            top = _apply(step.code, top)
        if not step.column:
            continue

        if missing and index == len(program) - 1:
            z[0, step.column] = math.nan
        elif missing:
            z[rows.KIND] = rows.INCOMPLETE
        elif not SMALLEST <= abs(top[0]) <= LARGEST and top[0] != 0:
            return -term if math.isnan(top[0]) else term
        elif not unseen:
            dd.store(z, unsigned(step.column + offset), top)
        elif top[0] != 0:
            z[rows.KIND] = max(z[rows.KIND], rows.NOVEL)
        depth, term, offset, missing, unseen = 0, term + 1, 0, False, False
    return 0


@lean_kernel
def _combine(code: int, a: dd.Pair, b: dd.Pair) -> dd.Pair:
    if code == _ADD:
        return dd.add(a, b)
    if code == _SUBTRACT:
        return dd.subtract(a, b)
    if code == _MULTIPLY:
        return dd.multiply(a, b)
    if code == _DIVIDE:
        return dd.divide(a, b)
    if b[0] % 1 or not abs(b[0]) <= _MAX_EXACT_POWER:
        return math.pow(a[0], b[0]), 0.0
    power = (1.0, 0.0)
    for _ in range(int(abs(b[0]))):
        power = dd.multiply(power, a)
    return power if b[0] >= 0 else dd.divide((1.0, 0.0), power)


@lean_kernel
def _apply(code: int, a: dd.Pair) -> dd.Pair:
    x = a[0]
    if code == _NEGATE or code == _ABS:
        return (-x, -a[1]) if code == _NEGATE or x < 0 else a
    if code == _LOG:
        return math.log(x) if x > 0 else math.nan, 0.0
    if code == _LOG1P:
        return math.log1p(x) if x > -1 else math.nan, 0.0
    if code == _SQRT:
        return math.sqrt(x), 0.0
    return math.sin(x) if code == _SIN else math.cos(x), 0.0
