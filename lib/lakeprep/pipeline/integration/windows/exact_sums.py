"""Sums without rounding. A number is split into 32-bit digits at fixed exponents, which are added as integers.

A total therefore depends only on the values in its window: not on their order, nor on any other row.
"""

import math

import numpy as np

type Digits = dict[int, np.ndarray]  # int64 arrays by exponent; the value is the sum of digit * 2**exponent

MAX_SQUARED_VALUE = 1e140  # above this, the terms of the variance could overflow
_DIGIT_BITS, _MIN_EXPONENT = 32, -1074
_DIGIT_MASK = (1 << _DIGIT_BITS) - 1
_NOISE_FRACTION = 2.0**-100  # of the sum of squares: the rounding error of double-double arithmetic


def split_digits(values: np.ndarray) -> Digits:
    """`values` are int64, or finite float64."""
    if values.dtype == np.int64:
        return {0: values & _DIGIT_MASK, _DIGIT_BITS: values >> _DIGIT_BITS}
    digits = {}
    while largest := max(values.max(initial=0), -values.min(initial=0)):
        highest_bit = math.frexp(largest)[1] - 1
        exponent = highest_bit - (highest_bit - _MIN_EXPONENT) % _DIGIT_BITS
        digit = np.trunc(values / 2.0**exponent)
        digits[exponent], values = digit.astype(np.int64), values - digit * 2.0**exponent
    return digits


def split_square_digits(values: np.ndarray) -> Digits:
    high, low = map(split_digits, _multiply_exactly(values, values))
    return {exponent: np.add(high.get(exponent, 0), low.get(exponent, 0)) for exponent in high.keys() | low.keys()}


def join_integer_digits(digits: Digits) -> np.ndarray:
    high = digits[_DIGIT_BITS] + (digits[0] >> _DIGIT_BITS)
    if (high != high.astype(np.int32)).any():
        raise OverflowError("The sum of a window exceeds 64-bit integers. Set the column's type to number in `types`.")
    return high << _DIGIT_BITS | digits[0] & _DIGIT_MASK


def join_float_digits(digits: Digits, size: int) -> np.ndarray:
    """Add the highest digits first, so that digits which cancel do so before any rounding."""
    total = np.zeros(size)
    with np.errstate(over="ignore"):
        for exponent in sorted(digits, reverse=True):
            total += digits[exponent] * 2.0**exponent
    return total


def compute_deviations(counts: np.ndarray, sums: Digits, squares: Digits) -> np.ndarray:
    """Return sample standard deviations. With 106 bits, a large mean does not cancel the variance."""
    sizes = counts.astype(np.float64)
    (sum_high, sum_low), (square_high, square_low) = (_join_double_double(x, len(counts)) for x in (sums, squares))
    scaled, scaled_error = _multiply_exactly(sizes, square_high)
    squared, squared_error = _multiply_exactly(sum_high, sum_high)
    spread = (scaled - squared) + (scaled_error - squared_error + sizes * square_low - 2 * sum_high * sum_low)
    return np.sqrt(np.where(spread > scaled * _NOISE_FRACTION, spread, 0) / np.maximum(sizes * (sizes - 1), 1))


def _join_double_double(digits: Digits, size: int) -> tuple[np.ndarray, np.ndarray]:
    high, low = np.zeros(size), np.zeros(size)
    for exponent in sorted(digits, reverse=True):
        remainder = np.fmod(digits[exponent], 1 << _DIGIT_BITS)
        for part in (digits[exponent] - remainder, remainder):  # each fits a float64
            term = part * 2.0**exponent
            total = high + term
            rounded_term = total - high
            high, low = total, low + ((high - (total - rounded_term)) + (term - rounded_term))
    return high, low


def _multiply_exactly(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rounded product and its error (Dekker, 1971)."""
    product, (left_high, left_low), (right_high, right_low) = left * right, _split_halves(left), _split_halves(right)
    error = (left_high * right_high - product) + left_high * right_low + left_low * right_high
    return product, error + left_low * right_low


def _split_halves(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scaled = values * (2.0**27 + 1)
    high = scaled - (scaled - values)
    return high, values - high
