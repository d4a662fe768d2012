"""What a scheme's reader is given: the arrays of one quantized layer, and the checkpoint's settings."""

import re
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from aiefold.errors import AiefoldError, Position
from aiefold.weights.schemes.settings import Settings
from aiefold.weights.source import Describe, Hints
from aiefold.weights.tensor import Tensor, UnavailableTensorError, unsupported_quantization

# These belong to the activations or the bias, and leave the weight's values as they are.
_BESIDE_THE_WEIGHT = re.compile(r"bias|(input|output|bias|[qkv]|kv)_(scale|zero_point)|input_scale_ub")


@dataclass(frozen=True)
class QuantizedLayer:
    #: Of the weight, such as "up.weight".
    name: str
    source: str
    #: By what follows the layer's name, such as "qweight".
    arrays: Mapping[str, Describe]
    settings: Settings
    #: For messages.
    scheme: str

    def parts(self, needed: Mapping[str, str], optional: Mapping[str, str] | None = None) -> dict[str, Tensor]:
        """Its arrays, by what they hold. Any other may change the values, as a second scale does, and is refused."""
        named = {**needed, **(optional or {})}
        if missing := [suffix for suffix in needed.values() if suffix not in self.arrays]:
            raise self.unsupported(f"the layer has no {missing[0]!r}")
        for suffix in self.arrays:
            if suffix not in named.values() and not _BESIDE_THE_WEIGHT.fullmatch(suffix):
                raise self.unsupported(f"aiefold cannot apply the layer's {suffix!r}")
        return {holds: self.arrays[suffix](Hints()) for holds, suffix in named.items() if suffix in self.arrays}

    def require(self, key: str, *allowed: Any) -> None:
        """Refuses a setting that has another value. An absent one passes."""
        value = self.settings.get(key)
        if value is not None and str(value).lower() not in (choices := [str(each).lower() for each in allowed]):
            raise self.unsupported(f"its configuration has {key} {reprlib.repr(value)}, not {' or '.join(choices)}")

    def check_group_size(self, declared: object, inputs: int, from_shapes: int) -> None:
        """-1 declares one group for each row."""
        if declared is not None and (inputs if declared == -1 else declared) != from_shapes:
            raise AiefoldError(
                f"sources disagree on the group size of {self.name!r}: {from_shapes} from its shapes, "
                f"{reprlib.repr(declared)} from the configuration",
                Position(self.source),
            )

    def unsupported(self, reason: str) -> UnavailableTensorError:
        scheme = f" ({self.scheme})" if self.scheme else ""
        return unsupported_quantization(f"{self.name!r} is quantized{scheme}, and {reason}", self.source)

    def misfit(self, parts: Mapping[str, Tensor], needs: str) -> UnavailableTensorError:
        found = ", ".join(f"{part.name} is {part.dtype} {list(part.shape)}" for part in parts.values())
        return self.unsupported(f"needs {needs}, but {found}")


def is_size(value: object) -> bool:
    """Whether a setting can be the side of a block."""
    return type(value) is int and 0 < value < 2**31
