"""Decimal numbers from text, without the GIL and several times faster than NumPy reads them."""

import numba
import numpy as np

from physid_dask.machine_code import cached

_NEWLINE, _SPACE, _PLUS, _MINUS, _POINT, _ZERO, _E = b"\n +-.0e"
_LOWER_CASE = 32
_POWERS = 10.0 ** np.arange(309)


def read_numbers(data: bytes, start: int, most: int, columns: int = 0) -> np.ndarray | None:
    """The first `most` numbers between white space, from `start` on.

    None if one is no decimal number, or if `columns` is given and a line has another count of them.
    """
    values = np.empty(most)
    count = _parse(np.frombuffer(data + b"\n" * (data[-1:] != b"\n"), np.uint8)[start:], values, columns)
    return None if count < 0 else values[:count]


@numba.njit(nogil=True, error_model="numpy", inline="always")
def _digits(text: np.ndarray, at: np.uint64, value: float) -> tuple[np.uint64, float]:
    while np.uint8(text[at] - _ZERO) < 10:
        value = value * 10 + (text[at] - _ZERO)
        at += np.uint64(1)
    return at, value


@cached
@numba.njit(nogil=True, error_model="numpy")
def _parse(text: np.ndarray, values: np.ndarray, columns: int) -> int:
    """The text ends in white space, so only the outer loop need look for its end."""
    count, above, at, one = 0, 0, np.uint64(0), np.uint64(1)
    while at < np.uint64(len(text)) and count < len(values):
        if text[at] > _SPACE:
            sign = -1.0 if text[at] == _MINUS else 1.0
            first = at + np.uint64(text[at] == _MINUS or text[at] == _PLUS)
            at, value = _digits(text, first, 0.0)
            digits, power = at - first, 0.0
            if text[at] == _POINT:
                first = at + one
                at, value = _digits(text, first, value)
                digits, power = digits + (at - first), -float(at - first)
            if text[at] | _LOWER_CASE == _E:
                negative = text[at + one] == _MINUS
                first = at + one + np.uint64(negative or text[at + one] == _PLUS)
                at, exponent = _digits(text, first, 0.0)
                digits, power = min(digits, at - first), power + (-exponent if negative else exponent)
            if not digits or text[at] > _SPACE:
                return -1
            factor = _POWERS[int(min(abs(power), len(_POWERS) - 1))]
            values[count] = sign * (value / factor if power < 0 else value * factor)
            count += 1
        if columns and text[at] == _NEWLINE:
            if count != above and count != above + columns:
                return -1
            above = count
        at += one
    return count
