"""A rule gives the reasons for which one op is refused."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from mlir import ir

from aiefold.dialect_ext.syntax.releases import ALL, Releases
from aiefold.dialect_ext.views.device import DeviceView


class Refusal(NamedTuple):
    why: str
    #: A rule that the newest source has is taken to stay, unless later releases are known to mend its like.
    releases: Releases = ALL


Refusals = Iterator[Refusal]
Rule = Callable[[ir.Operation, DeviceView], Refusals]
