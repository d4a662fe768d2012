"""The file names of a split GGUF model: NAME-00001-of-00003.gguf and so on."""

import re
from collections.abc import Iterable

_PART_NUMBER = re.compile(r"(?<=-)[0-9]{5}(?=-of-[0-9]{5}\.gguf$)", re.IGNORECASE)


def part_name(other_part: str, number: int) -> str | None:
    """Parts count from 1. None if `other_part` is not named as a part."""
    name, changes = _PART_NUMBER.subn(f"{number:05}", other_part)
    return name if changes else None


def first_parts(names: Iterable[str]) -> list[str]:
    """The names, with only one for each split model."""
    models: dict[str, str] = {}
    for name in names:
        models.setdefault(part_name(name, 1) or name, name)
    return list(models.values())
