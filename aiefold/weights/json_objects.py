"""The JSON that describes a model: headers, indexes and configurations."""

import json
from collections import Counter
from collections.abc import Callable
from typing import Any

from aiefold.weights.storage import MAX_HEADER_BYTES, File, refusal


def read_json_object(
    file: File, what: str, start: int, length: int, parse_float: Callable[[str], float] = float
) -> dict[str, Any]:
    """The object in these bytes of a file. A repeated key is refused: either could be meant."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members = dict(pairs)
        if len(members) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise refusal(file, f"{what} has the key {key!r} more than once")
        return members

    if length > MAX_HEADER_BYTES:
        raise refusal(file, f"{what} has {length:,} bytes, over the limit of {MAX_HEADER_BYTES:,}")
    try:
        text = file.read(start, length).tobytes()
        value = json.loads(text, object_pairs_hook=without_repeats, parse_float=parse_float)
    except UnicodeDecodeError as error:
        byte = error.object[error.start]
        raise refusal(file, f"{what} is not JSON: byte 0x{byte:02X} is not UTF-8 text") from None
    except (ValueError, RecursionError) as error:
        raise refusal(file, f"{what} is not JSON: {error}") from None
    if not isinstance(value, dict):
        raise refusal(file, f"{what} is not a JSON object")
    return value


def read_config(file: File) -> dict[str, Any]:
    """People and their tools edit these files, so 2048.0 reads as 2048."""

    def whole_if_possible(text: str) -> float:
        return int(number) if (number := float(text)).is_integer() else number

    return read_json_object(file, "the file", 0, file.size, whole_if_possible)


def member(value: object, dotted_path: str) -> Any:
    """The value at a path such as "model.decoder.hidden_size", or None."""
    for key in dotted_path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value
