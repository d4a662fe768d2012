"""Streams between ports. A stream buffers nothing: bytes move when every receiver has room for them."""

from collections import deque
from collections.abc import Sequence
from math import inf

from aiefold.model.bd import Origin
from aiefold.sim.semaphores import Process, Semaphore, Steps

Bytes = bytes | memoryview


class StreamSink:
    """The receiving end of a stream."""

    def __init__(self, room: Semaphore, data: Semaphore) -> None:
        self.room = room
        self.data = data
        #: With several senders, each holds this for a whole packet.
        self.arbiter: Semaphore | None = None
        self.arrived = 0
        self.chunks: deque[Bytes] = deque()
        #: In their place, where the data follows on a tape.
        self.taped_chunks: deque[Bytes] = deque()

    def receive(self, receiver: Process, length: int, origin: Origin) -> Steps:
        """Returns the bytes, which are empty in a run without data."""
        if self.room.release(length):
            yield True
        while not self.data.acquire(length):
            yield receiver.block(self.data, origin)
        return take_bytes(self.chunks, length) if self.chunks else b""


def take_bytes(chunks: deque[Bytes], length: int) -> Bytes:
    parts = []
    while chunks and length:
        chunk = chunks.popleft()
        if len(chunk) > length:
            chunk = memoryview(chunk)
            chunks.appendleft(chunk[length:])
            chunk = chunk[:length]
        parts.append(chunk)
        length -= len(chunk)
    return parts[0] if len(parts) == 1 else b"".join(parts)


class Sender(Process):
    #: The bytes that it has sent or received.
    moved = 0
    #: Those that it has yet to send of what it is sending.
    unsent = 0
    #: It releases `at_mark` once it has sent so many bytes.
    mark = inf
    at_mark: Semaphore

    def send(self, sinks: Sequence[StreamSink], length: int, data: Bytes | None, origin: Origin) -> Steps:
        self.unsent = length
        while self.unsent:
            for sink in sinks:
                room = sink.room
                while not room.level and not room.pull(1):
                    yield self.block(room, origin)
            count = self.unsent
            for sink in sinks:
                if sink.room.level < count:
                    count = sink.room.level
            for sink in sinks:
                sink.room.acquire(count)
            is_wanted = False
            for sink in sinks:
                sink.arrived += count
                is_wanted |= sink.data.release(count)
                if data is not None:
                    sink.chunks.append(data[length - self.unsent :][:count])
            self.unsent -= count
            self.moved += count
            if self.moved >= self.mark:
                is_wanted |= self.at_mark.release(1)
            if is_wanted:
                yield True
