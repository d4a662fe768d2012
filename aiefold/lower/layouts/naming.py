"""From NAME[:option=value,...] to a layout."""

import re
from dataclasses import MISSING, fields
from functools import lru_cache
from typing import Any, Literal, get_args, get_origin

from aiefold.errors import AiefoldError, UsageError
from aiefold.lower.layouts.awq import Awq
from aiefold.lower.layouts.bfp16 import Bfp16
from aiefold.lower.layouts.copy import Copy
from aiefold.lower.layouts.dense import Dense
from aiefold.lower.layouts.layout import Layout
from aiefold.lower.layouts.q4nx import Q4nx

# B has no default for `stored`: checkpoints and designs differ, and a square matrix would hide the mistake.
_OPERANDS = {
    "a": {"axes": "mk", "stored": "mk"},
    "b": {"axes": "kn", "tiles": "col"},
    "b-col-major": {"axes": "kn", "tiles": "col", "grid": "col", "micro": "col"},
    "c": {"axes": "mn", "stored": "mn"},
    "c-col-major": {"axes": "mn", "stored": "mn", "grid": "col", "micro": "col"},
}
_SET_BY_NAME = ("axes", "is_aie2p")
_NUMBER = "0*[1-9][0-9]{0,8}"

LAYOUTS: dict[str, tuple[type[Layout], dict[str, Any]]] = {
    **{
        f"{core}-{operand}": (Dense, {"is_aie2p": core == "aie2p", **defaults})
        for core in ("aie2", "aie2p")
        for operand, defaults in _OPERANDS.items()
    },
    "bfp16ebs8": (Bfp16, {}),
    "awq": (Awq, {}),
    "q4nx": (Q4nx, {}),
    "copy": (Copy, {}),
}


@lru_cache(256)
def parse_layout(text: str) -> Layout:
    name, _, options = text.partition(":")
    if name.partition(",")[0] in LAYOUTS and "," in name:
        raise UsageError(f"a colon comes before a layout's options, as in {text.replace(',', ':', 1)}")
    if name not in LAYOUTS:
        raise UsageError(f"no layout is named {name!r}; there are {', '.join(LAYOUTS)}")
    kind, defaults = LAYOUTS[name]
    types = {field.name: field.type for field in fields(kind) if field.name not in _SET_BY_NAME}
    given: dict[str, Any] = {}
    for item in filter(None, map(str.strip, options.split(","))):
        option, equals, value = item.partition("=")
        if option not in types:
            raise UsageError(f"{name} has no option {option!r}; it has {', '.join(types)}")
        if option in given:
            raise UsageError(f"{option} is given twice")
        given[option] = _value(option, value if equals else "true", types[option])
    given = defaults | given
    for field in fields(kind):
        if field.default is MISSING and field.name not in given:
            raise UsageError(f"{name} needs the option {field.name}: {_form(types[field.name])[1]}")
    return kind(**given)


def spelled_out(text: str) -> str:
    """With every option's value, so that what is stored does not hang on a release's defaults."""
    options = (
        f"{name}={'x'.join(map(str, value)) if isinstance(value, tuple) else str(value).lower()}"
        for name, value in vars(parse_layout(text)).items()
        if name not in _SET_BY_NAME and value is not None
    )
    return f"{text.partition(':')[0]}:{','.join(options)}"


def check_takes_inputs_first(text: str) -> None:
    """For a matrix that its file declares [K][N]. If it is square, nothing else would show the wrong default."""
    if "stored=" not in text and "stored=nk" in spelled_out(text):
        raise AiefoldError("the file says that this is [K][N], so give its layout stored=kn")


def _value(option: str, text: str, hint: Any) -> object:
    pattern, description = _form(hint)
    if not re.fullmatch(pattern, text):
        raise UsageError(f"{option} is {description}, not {text!r}")
    hint = _without_none(hint)
    if get_origin(hint) is tuple:
        return tuple(map(int, text.split("x")))
    return text == "true" if hint is bool else int(text) if hint is int else text


def _form(hint: Any) -> tuple[str, str]:
    """The values of this type, as a regular expression and in words."""
    hint = _without_none(hint)
    if hint is bool or get_origin(hint) is Literal:
        choices = get_args(hint) or ("true", "false")
        return "|".join(choices), f"{', '.join(choices[:-1])} or {choices[-1]}"
    if get_origin(hint) is tuple:
        return f"{_NUMBER}x{_NUMBER}", "rows and columns, as in 192x576"
    return (_NUMBER, "a positive number") if hint is int else (r"\w+", "a name")


def _without_none(hint: Any) -> Any:
    return get_args(hint)[0] if type(None) in get_args(hint) else hint
