"""Packets and control packets. Each run of a BD is one packet, with the BD's header or the first word of its data."""

from collections import deque
from collections.abc import Container, Sequence
from typing import TYPE_CHECKING

import numpy as np

from aiefold.access.registers import LOCK_MOST, REGISTERS, TILE_BYTES, WORD_BITS, WORD_BYTES, WORD_MASK
from aiefold.model.bd import Bd, Memory, Origin
from aiefold.model.core_code import ValueType
from aiefold.model.machine import Place, Port
from aiefold.model.switches import ALL_IDS, PACKET_ID_MASK, packet_header
from aiefold.sim.dma_channel import DmaChannel
from aiefold.sim.known_headers import is_known
from aiefold.sim.semaphores import Steps
from aiefold.sim.streams import Bytes, Sender, StreamSink

if TYPE_CHECKING:
    from aiefold.sim.taped.channels import TapedChannel
    from aiefold.sim.tile_array import TileArray

#: The sinks that get a packet, and those that get its header too.
Targets = tuple[tuple[StreamSink, ...], tuple[StreamSink, ...]]
_WRITE, _READ = 0, 1


def send_packet(array: "TileArray", channel: DmaChannel, bd: Bd, targets: Targets, data: Bytes | None) -> Steps:
    origin, packet, length = bd.origin, bd.locks_and_packet.packet, bd.length_bytes
    header: Bytes | None = packet and data and packet_header(channel.port.tile, *packet)
    if packet is None and array.feeds_packet_flow(channel.port):
        if not length:
            return
        targets = _targets_in_data(array, channel, bd, data)
        header, data, length = data and data[:WORD_BYTES], data and data[WORD_BYTES:], length - WORD_BYTES
    else:
        channel.moved -= WORD_BYTES  # The header is no part of the task's length.
    if ports := [array.control_ports[sink] for sink in targets[0] if sink in array.control_ports]:
        if not (array.has_data and data is not None):
            message = "this sends control packets, which may set any lock, and only a run has their data"
            raise array.doubt(message, origin)
        for port in ports:
            port.take(bytes(data), origin)
        targets = _apart(targets[0], array.control_ports), _apart(targets[1], array.control_ports)
    yield from _send(channel, targets, header, length, data, origin, channel.taped)
    if ports:
        yield True


def _targets_in_data(array: "TileArray", channel: DmaChannel, bd: Bd, data: Bytes | None) -> Targets:
    port = channel.port
    if dict(bd.locks_and_packet.flags).get("suppress_tlast"):
        raise array.doubt("this packet goes on in the next BD", bd.origin)
    if data and (array.has_data or is_known(data[0])):
        return array.targets(port, data[0] & PACKET_ID_MASK)
    # A header that the host gives is taken to have an id that goes somewhere.
    choices = {array.targets(port, each) for each in ALL_IDS if array.routes_from(port, each)}
    if len(choices) > 1:
        message = f"{channel.label} feeds several packet flows, and only a run has the header that picks one"
        raise array.doubt(message, bd.origin)
    return choices.pop()


def _apart(sinks: Sequence[StreamSink], others: Container[StreamSink]) -> tuple[StreamSink, ...]:
    return tuple(sink for sink in sinks if sink not in others)


def _send(
    sender: Sender,
    targets: Targets,
    header: Bytes | None,
    length: int,
    data: Bytes | None,
    origin: Origin,
    taped: "TapedChannel | None" = None,
) -> Steps:
    sinks, header_sinks = targets
    arbiters = [sink.arbiter for sink in sinks if sink.arbiter is not None]
    for arbiter in arbiters:
        while not arbiter.acquire(1):
            yield sender.block(arbiter, origin)
    if taped:
        taped.note()
    yield from sender.send(header_sinks, WORD_BYTES, header, origin)
    yield from sender.send(sinks, length, data, origin)
    if sum(arbiter.release(1) for arbiter in arbiters):
        yield True


class ControlPort(Sender):
    """It reads and writes its tile's memory and locks for a control packet, and sends the replies."""

    def __init__(self, array: "TileArray", tile: Place) -> None:
        self.port = Port(tile, "TileControl", 0, sends=True)
        super().__init__(array.label(self.port), None)
        self._array = array
        self._replies: deque[tuple[int, bytes, Origin]] = deque()
        self.steps = self._reply()

    def take(self, packet: bytes, origin: Origin) -> None:
        array, tile = self._array, self.port.tile
        registers, memory = REGISTERS[array.machine.device.kind_of_row(tile[1])], Memory("tile", tile)
        command, *words = np.frombuffer(packet, "<u4").tolist() or [WORD_MASK]
        start, count, operation = command % TILE_BYTES, (command >> 20 & 3) + 1, command >> 22 & 3
        in_memory = start + count * WORD_BYTES <= array.machine.memories.get(memory, 0)
        lock = registers.lock_register(start) if count == 1 else None
        if (operation, len(words)) not in ((_WRITE, count), (_READ, 0)) or not (in_memory or lock is not None):
            message = f"aiefold follows control packets that read or write memory or a lock, and not {command:#010x}"
            raise array.doubt(message, origin)
        # The core is faster than the packets, so it has used what earlier ones gave it.
        for core in (each for each in array.cores if each.tile == tile):
            while not core.steps.gi_running and next(core.steps, False):
                pass
        if in_memory:
            view = array.storage.view(memory, start, ValueType("memref", "uint32", (count,), WORD_BITS))
            view[: len(words)] = words
            reply = view.tobytes()
        else:
            semaphore = array.lock((tile, lock))
            semaphore.set(words[0] & LOCK_MOST if words else semaphore.level)
            reply = semaphore.level.to_bytes(WORD_BYTES, "little")
        if operation == _READ:
            self._replies.append((command >> 24 & PACKET_ID_MASK, reply, origin))

    def _reply(self) -> Steps:
        while True:
            while not self._replies:
                self.waiting = None
                yield False
            packet_id, data, origin = self._replies.popleft()
            header = packet_header(self.port.tile, 0, packet_id)
            yield from _send(self, self._array.targets(self.port, packet_id), header, len(data), data, origin)
