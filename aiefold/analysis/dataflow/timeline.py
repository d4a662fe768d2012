"""An order in which a sequence's bytes can move, if queues were endless and any pattern fitted a descriptor."""

from bisect import bisect_left
from collections import defaultdict
from math import inf

from aiefold.analysis.dataflow.findings import StopError
from aiefold.analysis.dataflow.host import Host
from aiefold.analysis.dataflow.machine import Machine, Port
from aiefold.analysis.dataflow.streams import Arrival
from aiefold.analysis.dataflow.tile_array import TileArray
from aiefold.analysis.events import AnyChannel, Channel, Wait
from aiefold.analysis.transfers import Step, Transfer


class Timeline:
    def __init__(self, machine: Machine, is_determinate: bool) -> None:
        #: Whether the data is the same under any timing, since no two parts contend for a lock or a port.
        self.is_determinate = is_determinate
        self._named = {name: port for port, name in reversed(machine.names.items()) if not port.tile[1]}
        self.positions: dict[Port, list[int]] = defaultdict(list)
        self.times: dict[Port, list[int]] = defaultdict(list)
        #: What each sending channel has surely sent, after each wait on each channel.
        self.after_waits: dict[Port, list[dict[Port, int]]] = defaultdict(list)

    def _port(self, channel: AnyChannel) -> Port:
        return Port.of(channel) if isinstance(channel, Channel) else self._named.get(channel.name, _NOWHERE)

    def time(self, channel: AnyChannel, position_bytes: int) -> float:
        """When the channel has moved this much."""
        port = self._port(channel)
        index = bisect_left(self.positions[port], position_bytes)
        return self.times[port][index] if index < len(self.times[port]) else inf

    def sent_by(self, awaited: AnyChannel, ordinal: int, channel: AnyChannel) -> int:
        waits = self.after_waits[self._port(awaited)]
        return waits[ordinal].get(self._port(channel), 0) if ordinal < len(waits) and self.is_determinate else 0


_NOWHERE = Port((-1, -1), "", 0, sends=False)


def timeline_of(machine: Machine) -> Timeline | None:
    """None unless the sequence runs to its end."""
    if machine.findings:
        return None
    try:
        array = TileArray(machine, None, {})
        host = _Recorder(array)
        host.run()
    except StopError:
        return None
    timeline = host.timeline
    for time, (sender, sent, receiver, arrived) in enumerate(host.journal):
        for port, position in ((getattr(sender, "port", None), sent), (host.receivers.get(receiver), arrived)):
            if port is not None and port in host.pushed:
                timeline.positions[port].append(position)
                timeline.times[port].append(time)
    return timeline


class _Recorder(Host):
    def __init__(self, array: TileArray) -> None:
        super().__init__(array)
        self.timeline = Timeline(array.machine, not array.has_contention and not array.machine.data_doubts)
        self.journal: list[Arrival] = []
        transfers = (step for step in array.machine.steps if isinstance(step, Transfer))
        self.pushed = {each.port: each for each in (self._channel(step.channel) for step in transfers)}
        self.receivers = {array.inlet(port): port for port in self.pushed if not port.sends}
        targets = (array.inlet(route.target) for route in array.machine.routes if route.source in self.pushed)
        for inlet in (*self.receivers, *targets):
            inlet.journal = self.journal

    def _do(self, step: Step) -> None:
        if isinstance(step, Transfer):
            self._enqueue(self._channel(step.channel), step)
            return
        super()._do(step)
        if isinstance(step, Wait):
            sent = {port: channel.moved for port, channel in self.pushed.items() if port.sends}
            self.timeline.after_waits[self._channel(step.channel).port].append(sent)
