"""Viterbi's algorithm for embedded hidden Markov models of one fixed layout.

A path gives each row of a grid of observations a super state, from the first at the top to the last at the
bottom. Within a row it runs through that super state's own states from left to right. No state is skipped.

A model is (state, TERMS): a scale and an offset for each feature, then a constant. An observation x costs
sum((x * scale + offset)^2) + constant in a state, and each row costs its super state's `row_costs`.
"""

# numba supplies an intrinsic's first argument, which mypy cannot know.
# mypy: disable-error-code=call-arg

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from physid_dask.kernels.target import VECTOR_BYTES, helper, kernel

SIDE, FEATURES = 14, 16
TERMS = 2 * FEATURES + 1
SHORT, LONG = 3, 6
STATES = np.array([SHORT, LONG, LONG, LONG, SHORT])
FIRST = np.concatenate([[0], np.cumsum(STATES)])
"""Where each super state's states start, and the total."""
SUPER_STATES = len(STATES)
LANES = VECTOR_BYTES // 4

_INDEX, _INT, _FLOAT = ir.IntType(64), ir.IntType(32), ir.FloatType()
_VECTOR = ir.VectorType(_FLOAT, LANES)


def path_costs(observations: np.ndarray, models: np.ndarray, row_costs: np.ndarray) -> np.ndarray:
    """The cheapest path of each (SIDE, SIDE, FEATURES) grid through each model, as float32 (grid, model)."""
    shapes = observations.shape[1:], models.shape[1:], row_costs.shape
    if shapes != ((SIDE, SIDE, FEATURES), (FIRST[-1], TERMS), (len(models), SUPER_STATES)):
        raise ValueError(f"arrays of shapes {shapes} are not observations and models")
    costs = _costs(np.require(observations, np.float32, ("C", "W")), _panels(models), _panels(row_costs))
    return costs[:, : len(models)]


def _panels(values: np.ndarray) -> np.ndarray:
    """(panel, ..., lane), with one model in each lane, so that no score depends on its neighbours."""
    padded = np.zeros((-(-len(values) // LANES) * LANES, *values.shape[1:]), np.float32)
    padded[: len(values)] = values
    return np.ascontiguousarray(np.moveaxis(padded.reshape(-1, LANES, *values.shape[1:]), 1, -1))


def _row_through(states: int) -> Any:
    """An intrinsic that takes the addresses of a row, a panel's states and a vector for their cheapest paths.

    State j can hold only columns j to j + slack - 1, few enough for their costs to stay in registers.
    """
    slack = SIDE - states + 1

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        row = builder.inttoptr(arguments[0], _FLOAT.as_pointer())
        panel, out = (builder.inttoptr(address, _VECTOR.as_pointer()) for address in arguments[1:])
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        fused = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")

        def load(pointer: Any, offset: int) -> Any:
            return builder.load(builder.gep(pointer, [_INDEX(offset)]), align=1)

        never = _VECTOR([float("inf")] * LANES)
        totals = [cgutils.alloca_once_value(builder, never if at else _VECTOR(None)) for at in range(slack)]
        with cgutils.for_range(builder, _INDEX(states)) as state:
            terms = builder.gep(panel, [builder.mul(state.index, _INDEX(TERMS))])
            columns = builder.gep(row, [builder.mul(state.index, _INDEX(FEATURES))])
            costs = [cgutils.alloca_once_value(builder, load(terms, TERMS - 1)) for _ in totals]
            with cgutils.for_range(builder, _INDEX(FEATURES)) as feature:
                weights, values = (builder.gep(start, [feature.index]) for start in (terms, columns))
                scale, offset = load(weights, 0), load(weights, FEATURES)
                for at, cost in enumerate(costs):
                    value = builder.insert_element(_VECTOR(None), load(values, at * FEATURES), _INT(0))
                    value = builder.shuffle_vector(value, value, ir.VectorType(_INT, LANES)(None))
                    error = builder.call(fused, [value, scale, offset])
                    builder.store(builder.call(fused, [error, error, builder.load(cost)]), cost)
            stay = never
            for total, cost in zip(totals, costs, strict=True):
                move = builder.load(total)
                cheaper = builder.select(builder.fcmp_ordered("<", stay, move), stay, move)
                stay = builder.fadd(cheaper, builder.load(cost))
                builder.store(stay, total)
        builder.store(builder.load(totals[-1]), out, align=1)

    return intrinsic(lambda _context, row, panel, out: (types.void(*[types.int64] * 3), generate))


_short_row, _long_row = _row_through(SHORT), _row_through(LONG)


@kernel
def _costs(observations: np.ndarray, panels: np.ndarray, row_costs: np.ndarray) -> np.ndarray:
    costs = np.empty((len(observations), len(panels) * LANES), np.float32)
    slack = SIDE - SUPER_STATES + 1
    # Entry 0 is scratch for a row's costs, which keeps that address alive for as long as the totals.
    totals = np.empty((1 + slack, LANES), np.float32)
    scratch = np.int64(totals.ctypes.data)
    for panel in range(len(panels)):
        for grid in range(len(observations)):
            rows = np.int64(observations.ctypes.data) + grid * observations.strides[0]
            for outer in range(SUPER_STATES):
                terms = (
                    np.int64(panels.ctypes.data)
                    + panel * panels.strides[0]
                    + FIRST[outer] * panels.strides[1]
                )
                for at in range(slack):
                    row = rows + (outer + at) * observations.strides[1]
                    if STATES[outer] == SHORT:
                        _short_row(row, terms, scratch)
                    else:
                        _long_row(row, terms, scratch)
                    for lane in range(LANES):
                        stay = totals[at, lane] if at else np.float32(np.inf if outer else 0)
                        before = min(stay, totals[at + 1, lane]) if outer else stay
                        totals[at + 1, lane] = before + totals[0, lane] + row_costs[panel, outer, lane]
            for lane in range(LANES):
                costs[grid, panel * LANES + lane] = totals[slack, lane]
    return costs


@kernel
def best_path(costs: np.ndarray, row_costs: np.ndarray) -> np.ndarray:
    """The state of each observation on the cheapest path, given their costs as (row, column, state)."""
    rows = np.empty((SIDE, SUPER_STATES))
    inner = np.empty((SUPER_STATES, SIDE, SIDE), np.int64)
    for outer in range(SUPER_STATES):
        for row in range(SIDE):
            cost = _chain(costs[row], FIRST[outer], FIRST[outer + 1], inner[outer, row])
            rows[row, outer] = cost + row_costs[outer]
    outers = np.empty(SIDE, np.int64)
    _chain(rows, np.int64(0), np.int64(SUPER_STATES), outers)
    path = np.empty((SIDE, SIDE), np.int64)
    for row in range(SIDE):
        for column in range(SIDE):
            path[row, column] = inner[outers[row], row, column]
    return path


@helper
def _chain(costs: np.ndarray, first: int, end: int, path: np.ndarray) -> float:
    """The cheapest run through states `first` to `end` - 1 of (step, state). Leaves it in `path`."""
    totals = np.empty((SIDE, end))
    for step in range(SIDE):
        for state in range(first, end):
            before = 0.0 if step == 0 and state == first else np.inf
            if step:
                before = min(totals[step - 1, state], totals[step - 1, max(state - 1, first)])
            totals[step, state] = before + costs[step, state]
    state = end - 1
    for step in range(SIDE - 1, -1, -1):
        path[step] = state
        if step and state > first and totals[step - 1, state - 1] < totals[step - 1, state]:
            state -= 1
    return totals[-1, -1]
