"""The task queue of each channel: which push gives the token that a wait takes."""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import NamedTuple

from aiefold.access import Device
from aiefold.access.registers import MAX_COLUMNS, MAX_ROWS, QUEUE_FULL_BIT, REGISTERS, split_address
from aiefold.model.sequence import AnyChannel, Channel, Poll, Push, Task, Wait


class Token(NamedTuple):
    """What a wait takes from one channel. It shows that its task is done, and all before it on the channel."""

    channel: AnyChannel
    #: How many waits the channel has had, with this one.
    wait_number: int
    #: The task that sends it, counted from 0 on the channel. None if no push before the wait has a token left.
    task: int | None


class Tokens(NamedTuple):
    #: The steps that push to each channel.
    pushes: dict[AnyChannel, list[int]]
    #: By the step of each wait, with one for each of its tiles.
    taken: dict[int, list[Token]]
    #: For each channel, the tasks whose tokens no wait takes.
    left: dict[AnyChannel, deque[int]]

    def done_by(self) -> dict[int, int]:
        """By the step of each push, the first wait that shows it done."""
        waits: dict[int, int] = {}
        done: dict[AnyChannel, int] = defaultdict(int)
        for at, taken in self.taken.items():
            for channel, _, task in taken:
                if task is not None:
                    waits |= dict.fromkeys(self.pushes[channel][done[channel] : task + 1], at)
                    done[channel] = task + 1
        return waits


def match_tokens(steps: Iterable[object]) -> Tokens:
    """For a sequence's events, or the steps of their replay. A wait takes its channel's oldest token."""
    tokens = Tokens(defaultdict(list), {}, defaultdict(deque))
    waits: dict[AnyChannel, int] = defaultdict(int)
    for at, step in enumerate(steps):
        if isinstance(step, (Push, Task)):
            pushes = tokens.pushes[step.channel]
            if step.token:
                tokens.left[step.channel].append(len(pushes))
            pushes.append(at)
        elif isinstance(step, Wait):
            taken = tokens.taken[at] = []
            for channel in _channels_of(step):
                left = tokens.left[channel]
                waits[channel] += 1
                taken.append(Token(channel, waits[channel], left.popleft() if left else None))
    return tokens


def _channels_of(wait: Wait) -> list[AnyChannel]:
    first = wait.channel
    if wait.columns == wait.rows == 1 or not isinstance(first, Channel):
        return [first]
    # No address reaches further, so a larger rectangle has no more tokens.
    return [
        first._replace(column=first.column + across, row=first.row + up)
        for across in range(min(wait.columns, MAX_COLUMNS))
        for up in range(min(wait.rows, MAX_ROWS))
    ]


def queue_depth(device: Device, channel: Channel) -> int:
    return device.dmas[device.kind_of_row(channel.row)].queue_depth


def polled_for_room(poll: Poll, device: Device) -> Channel | None:
    """The channel, if this waits until a channel's queue is not full."""
    column, row, offset = split_address(poll.address)
    place = REGISTERS[device.kind_of_row(row)].status_register(offset)
    return Channel(column, row, *place) if place and (poll.value, poll.mask) == (0, QUEUE_FULL_BIT) else None
