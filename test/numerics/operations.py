"""Compiles many C++ expressions into one object, and runs each over arrays of operands."""

import re

import numpy as np
from ml_dtypes import bfloat16

import aiefold

DEVICES = ("npu1", "npu2")
_DTYPES = {"bfloat16": bfloat16, "float": np.float32, "acc32": np.int32, "acc64": np.int64, "accfloat": np.float32}
_HEADER = """
#include <aie_api/aie.hpp>
template <typename T> T take(const void *from, int i) { return aiefold::load<T>((const T *)from + i, 1); }
template <typename T> int give(void *to, int i, const T &v) { return aiefold::store((T *)to + i, v, 1), sizeof v; }
extern "C" void set_modes(int rounding, int saturation) { set_rnd(rounding), set_satmode(saturation); }
"""


def dtype(element):
    return np.dtype(_DTYPES.get(element, element))


def _cpp_type(operand):
    element, lanes = operand.split("*")
    kind = "accum" if element.startswith("acc") else "block_vector" if element.startswith("bfp") else "vector"
    return element if lanes == "1" else f"aie::{kind}<{element}, {lanes}>"


def _function(index, operation):
    operands, expression = re.fullmatch(r"(.*) -> \w+: (.*)", operation).groups()
    named = zip(operands.split(), "abc", strict=False)
    takes = "".join(f"auto {name} = take<{_cpp_type(each)}>(p{name}, i); " for each, name in named)
    return (
        f'extern "C" int f{index}(void *out, void *pa, void *pb, void *pc, int count, int shift) {{\n'
        f"  int bytes = 0;\n  for (int i = 0; i < count; i++) {{ {takes}bytes += give(out, i, {expression}); }}\n"
        "  return bytes;\n}\n"
    )


def _packed(operand, values):
    element = operand.split("*")[0]
    if element in ("int4", "uint4"):
        return np.array([low & 15 | (high & 15) << 4 for low, high in np.reshape(values, (-1, 2))], np.uint8)
    if element == "bfp16ebs8":
        return np.array([[field, *mantissas] for field, mantissas in values]).astype(np.uint8)
    return np.array(values, dtype(element))


class Operations:
    """An operation reads "int16*32 acc32*32 -> int32: aie::mac(b, a, a)": a, b and c, and the result's lanes."""

    def __init__(self, device, operations, flags=()):
        self.device, self._names = device, {each: f"f{index}" for index, each in enumerate(dict.fromkeys(operations))}
        source = _HEADER + "".join(_function(index, each) for index, each in enumerate(self._names))
        self._kernels = aiefold.compile_kernels(source, flags, device)

    def __call__(self, operation, *operands, shift=0, rounding=0, saturation=0):
        """Takes and gives flat lists of Python numbers."""
        types, result = re.match(r"(.*) -> (\w+):", operation).groups()
        arrays = [_packed(*pair) for pair in zip(types.split(), operands, strict=True)]
        count = len(operands[0]) * (8 if types.startswith("bfp") else 1) // int(types.split()[0].split("*")[1])
        out = np.zeros(count * 1024, np.uint8)
        self._kernels.set_modes(rounding, saturation)
        size = self._kernels[self._names[operation]](out, *(arrays * 3)[:3], count, shift)
        lanes = out[:size].view(dtype(result))
        return (lanes if lanes.dtype.kind in "iu" else lanes.astype(np.float64)).tolist()


def integers(element, count, seed=0):
    """Both ends of the type, in every pairing over two seeds, and then numbers of all sizes."""
    bits, random = int(re.search(r"\d+", element)[0]), np.random.default_rng(seed)
    low = 0 if element.startswith("u") else -(2 ** (bits - 1))
    ends = [low, low + 2**bits - 1, low + 1, 0]
    some = [(int.from_bytes(random.bytes(8)) % 2**bits + low) >> int(random.integers(bits)) for _ in range(count)]
    return [*(ends[i // (1 + 3 * (seed % 2)) % 4] for i in range(16)), *some][:count]


def floats(element, count, seed=0, exponents=(-12, 12)):
    """With many zeros and short mantissas, which make ties."""
    random = np.random.default_rng(seed)
    digits = random.integers(0, 9 if element == "bfloat16" else 25, count)
    mantissas = random.integers(2**digits // 2, 2**digits) * random.choice([-1, 1], count) / 2.0**digits
    values = np.ldexp(mantissas, random.integers(*exponents, count))
    return values.astype(dtype(element)).astype(np.float64).tolist()
