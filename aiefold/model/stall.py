"""What a run that could not go on has shown, for the search for a fix."""

from collections.abc import Hashable
from fractions import Fraction
from typing import NamedTuple

from aiefold.model.bd import Origin

#: No op. MLIR's locations refuse to be compared with None.
NOWHERE: Origin = ()


class StalledPush(NamedTuple):
    origin: Origin = NOWHERE
    #: Of the objects at the other end of its channel.
    object_bytes: int | None = None
    #: How many the whole sequence moves on it.
    objects: int = 0


class Stall(NamedTuple):
    #: The device that the array was configured as.
    configuration: str
    #: The wait, or the push of a transfer that never ends.
    wait: Origin = NOWHERE
    #: From the cause to the wait: the cores and the DMAs that are held up, and the keys of the locks that they need.
    parts: tuple[Origin, ...] = ()
    locks: tuple[Hashable, ...] = ()
    #: The op that the finding stands at.
    cause: Origin = NOWHERE
    awaited: StalledPush = StalledPush()
    lacks_token: bool = False
    #: If the chain ends at a channel with nothing to do: its last push and its next.
    last: StalledPush = StalledPush()
    next_push: Origin = NOWHERE
    #: What the sequence asks of the awaited channel, over what all of its transfers on the other would give.
    demand: Fraction | None = None
    #: The releases so far, and about how many a whole run has.
    activity: int = 0
    whole_activity: int = 0
