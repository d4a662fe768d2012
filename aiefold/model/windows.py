"""A link that cuts windows out of its input stream. No release is confirmed to have it."""

from collections.abc import Iterator
from typing import NamedTuple

from aiefold.access import Dims, Pattern
from aiefold.access.registers import LOCK_MOST
from aiefold.model.device import Fifo

#: The BDs that one channel of a mem tile can use, one for each window.
_MOST_WINDOWS = 24


class Windows(NamedTuple):
    """One pass over the stream. All but `dims` count input objects."""

    outputs: int
    advance: int
    span: int
    zeros_before: int
    zeros_after: int
    #: Of one window.
    dims: Dims

    @property
    def stored(self) -> int:
        """What the link's one buffer holds: the stream, and the zeros around it."""
        return (self.outputs - 1) * self.advance + self.span

    @property
    def received(self) -> int:
        return self.stored - self.zeros_before - self.zeros_after

    def lock_counts(self) -> Iterator[tuple[int, int]]:
        """For each window, the objects that it is the first to read, and those that no later one reads."""
        taken = given = 0
        for window in range(self.outputs):
            start = window * self.advance - self.zeros_before
            needed = min(start + self.span, self.received)
            done = needed if window == self.outputs - 1 else min(max(start + self.advance, 0), needed)
            yield needed - taken, done - given
            taken, given = needed, done


def windows_of(output: Fifo, input_elements: int) -> Windows | str | None:
    """None if the output's dimensions are those of an ordinary link. A string says what is wrong with the windows."""
    end = output.ends[0]
    if len(end.dims) < 2 or (inner := Pattern(end.dims[1:])).length != end.elements:
        return None
    walk, (outputs, stride) = Pattern(end.dims), end.dims[0]
    zeros, *inner_padding = output.padding or [(0, 0)]
    if walk.extent <= input_elements or (max(walk.extent, walk.length) <= end.elements and not any(zeros)):
        return None
    rows = [dim for dim in inner.dims if dim.stride == input_elements and dim.size > 1][:1]
    span = rows[0].size if rows else 1
    windows = Windows(outputs, stride // input_elements, span, *zeros, inner.dims)
    if stride % input_elements:
        return f"their outer stride, {stride}, must be a multiple of the input's {input_elements} elements"
    if inner.extent > span * input_elements:
        return "only one of their inner dimensions may leave an input object, by a stride of just one object"
    if any(map(any, inner_padding)) or output.pad_value:
        return "only their outer dimension may be padded, with zeros"
    if max(zeros) >= span or windows.received < 1:
        return "each must hold some of the stream beside its padding"
    if windows.received > LOCK_MOST or outputs > _MOST_WINDOWS:
        return f"a pass makes {outputs} of {windows.received} objects, and may make {_MOST_WINDOWS} of {LOCK_MOST}"
    return windows
