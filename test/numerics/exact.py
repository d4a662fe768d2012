"""The hardware's arithmetic in integers and fractions, for finite numbers."""

import math
from fractions import Fraction

FLOOR, CEIL, TO_ZERO, FROM_ZERO, TIES_DOWN, TIES_UP, TIES_TO_ZERO, TIES_FROM_ZERO, EVEN, ODD = ROUNDINGS = (
    *range(4),
    *range(8, 14),
)
WRAP, CLAMP, SYMMETRIC = SATURATIONS = (0, 1, 3)
TWO = Fraction(2)


def rounded(value, mode):
    down, up = math.floor(value), math.ceil(value)
    if mode >= TIES_DOWN and value - down != up - value:
        return down if value - down < up - value else up
    if mode in (EVEN, ODD):
        return down if down % 2 == (mode == ODD) else up
    inner, outer = sorted((down, up), key=abs)
    return (down, up, inner, outer)[mode % 4]


def saturated(value, bits, is_signed=True, mode=WRAP):
    low = -(2 ** (bits - 1)) if is_signed else 0
    if mode == WRAP:
        return (value - low) % 2**bits + low
    return min(max(value, low + (is_signed and mode == SYMMETRIC)), low + 2**bits - 1)


def exponent(value):
    """That of the leading bit."""
    value = abs(Fraction(value))
    guess = value.numerator.bit_length() - value.denominator.bit_length()
    return guess - (value < TWO**guess)


def binade(value):
    return TWO ** max(exponent(value), -126) if value else 0


def in_steps(value, step, mode=EVEN):
    return rounded(Fraction(value) / step, mode) * step if value else Fraction(0)


def _bounded(value):
    return value if abs(value) < 2**128 else math.copysign(math.inf, value)


def bf16(value, mode):
    return _bounded(in_steps(value, binade(value) / 128, mode))


def fp32(value):
    """To nearest even, with no denormals."""
    result = in_steps(value, TWO ** (exponent(value) - 23)) if value else 0
    return _bounded(result) if abs(result) >= TWO**-126 else 0


def added(device, *terms):
    """One step of the adder. A term is a float, or a pair of bfloat16 to multiply."""
    factors = [[Fraction(each) for each in (term if isinstance(term, tuple) else (term,))] for term in terms]
    values = [math.prod(each) for each in factors]
    if device == "npu1":
        step = max(math.prod(map(binade, each)) for each in factors) / TWO**23
        values = [in_steps(value, step) for value in values]
    return fp32(sum(values))


def float_product(device, a, b, mode, acc=None, count=9):
    def pieces(value):
        for _ in range(3):
            yield (piece := bf16(value, mode))
            value = added(device, value, -piece)

    x, y = list(pieces(a)), list(pieces(b))
    small = 0
    for i, j in [(2, 2), (2, 1), (1, 2), (0, 2), (1, 1), (2, 0), (1, 0), (0, 1)][9 - count :]:
        small = added(device, small, (x[i], y[j]))
    if acc is not None and device == "npu1":
        return added(device, acc, small, (x[0], y[0]))
    product = added(device, small, (x[0], y[0]))
    return product if acc is None else added(device, acc, product)


def bfp16(block, mode):
    """The exponent byte and the mantissas."""
    field = max((exponent(value) + 127 for value in block if abs(value) >= TWO**-126), default=0)
    while True:
        mantissas = [rounded(Fraction(value) * TWO ** (133 - field), mode) for value in block]
        if max(mantissas) < 128:
            return field, mantissas
        field += 1


def block_dot(acc, a, b):
    dot = sum(x * y for x, y in zip(a[1], b[1], strict=True))
    return fp32(Fraction(acc) + dot * TWO ** (a[0] + b[0] - 266))
