"""mlir-aie's matmul kernel, and the compiler flags that change what it does under one name."""

from dataclasses import astuple, dataclass
from itertools import compress, product

from aiefold.access import Device
from aiefold.errors import UsageError
from aiefold.lower.layouts.presets import MATMUL_PRESETS, Preset

#: The word and the compiler's flag for each field of `MatmulBuild`.
_FLAGS = {
    "b-col-maj": "-DB_COL_MAJ",
    "c-col-maj": "-DC_COL_MAJ",
    "bfp16": "-DAIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16",
}
_NO_FLAG = "row-major"


@dataclass(frozen=True)
class MatmulBuild:
    b_column_major: bool = False
    c_column_major: bool = False
    through_bfp16: bool = False

    @classmethod
    def parse(cls, text: str) -> "MatmulBuild":
        words = {word.strip() for word in text.split(",")}
        if words != {_NO_FLAG} and not words <= _FLAGS.keys():
            raise UsageError(f"--matmul is {_NO_FLAG}, or any of {', '.join(_FLAGS)} with commas; not {text!r}")
        return cls(*(flag in words for flag in _FLAGS))

    @property
    def defines(self) -> str:
        return " ".join(compress(_FLAGS.values(), astuple(self))) or "no flag for layout or emulation"

    def __str__(self) -> str:
        return ",".join(compress(_FLAGS, astuple(self))) or _NO_FLAG


@dataclass(frozen=True, kw_only=True)
class MatmulKernel:
    """What a stock matmul's name and signature tell."""

    #: The element types of A and B, and of C, as numpy names them.
    source: str
    result: str
    #: m, k and n.
    sides: tuple[int, int, int]
    is_scalar: bool
    device: Device

    @property
    def can_emulate(self) -> bool:
        """Every other kernel ignores the flag for bfp16."""
        return self.source == "bfloat16" and self.device.is_aie2p and not self.is_scalar

    @property
    def ignores_column_major_c(self) -> bool:
        """aie2/mm.cc does not pass that flag on to these two, so a design cannot show what they do."""
        return not self.device.is_aie2p and not self.is_scalar and self.source == "int8" != self.result

    def preset(self, build: MatmulBuild) -> Preset:
        if self.is_scalar:
            return Preset((1, 1, 1), (1, 1, 1))
        return MATMUL_PRESETS[
            "bfp16" if build.through_bfp16 and self.can_emulate else self.source, self.device.is_aie2p
        ]

    def compiles(self, build: MatmulBuild) -> bool:
        return not any(side % multiple for side, multiple in zip(self.sides, self.preset(build).multiples, strict=True))

    @property
    def builds(self) -> list[MatmulBuild]:
        flags = product((False, True)[: 1 + self.can_emulate], (False, True), (False, True))
        return [build for bfp16, c, b in flags if self.compiles(build := MatmulBuild(b, c, bfp16))]
