"""Streams between ports. A stream holds nothing: bytes move when every receiver has room for them."""

from collections import deque
from collections.abc import Sequence

from aiefold.model.bd import Origin
from aiefold.sim.semaphores import Process, Semaphore, Steps

Bytes = bytes | memoryview


class Inlet:
    """The receiving end of a stream."""

    def __init__(self, room: Semaphore, data: Semaphore) -> None:
        self.room = room
        self.data = data
        #: Where several send, each holds this for a whole packet.
        self.turn: Semaphore | None = None
        self.arrived = 0
        self.chunks: deque[Bytes] = deque()

    def receive(self, receiver: Process, length: int, origin: Origin) -> Steps:
        """Returns the bytes, of which a run without data has none."""
        if self.room.give(length):
            yield True
        while not self.data.take(length):
            yield receiver.stuck(self.data, origin)
        chunks, parts = self.chunks, []
        while chunks and length:
            chunk = chunks.popleft()
            if len(chunk) > length:
                chunks.appendleft(chunk[length:])
            parts.append(chunk[:length])
            length -= len(parts[-1])
        return parts[0] if len(parts) == 1 else b"".join(parts)


class Sender(Process):
    #: The bytes that it has sent or received.
    moved = 0

    def send(self, inlets: Sequence[Inlet], length: int, data: Bytes | None, origin: Origin) -> Steps:
        done = 0
        while done < length:
            count = length - done
            for inlet in inlets:
                room = inlet.room
                while not room.level and not room.pull(1):
                    yield self.stuck(room, origin)
                if room.level < count:
                    count = room.level
            for inlet in inlets:
                inlet.room.take(count)
            is_wanted = False
            for inlet in inlets:
                inlet.arrived += count
                is_wanted |= inlet.data.give(count)
                if data is not None:
                    inlet.chunks.append(data[done : done + count])
            done += count
            self.moved += count
            if is_wanted:
                yield True
