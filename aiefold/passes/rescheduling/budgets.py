"""Which sequences a pass works on, and which budgets it tries."""

from collections.abc import Iterator, Sequence

from mlir import ir

from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.syntax.releases import since, until
from aiefold.dialect_ext.views.device import DeviceView, devices_at
from aiefold.lower.schedule.items import PushItem
from aiefold.lower.schedule.split_transfers import Budget
from aiefold.passes.base import Schedule

#: Long chains make the cheapest plans, but channels that share a tile may need the ids side by side.
_CHAINS_AND_QUEUES = ((16, 4), (4, 4), (4, 1), (1, 4), (1, 1))


def sequences_in(op: ir.Operation, design: Design) -> list[tuple[DeviceView, ir.Operation]]:
    return [
        (device, sequence)
        for device, part in devices_at(op, design.releases)
        for sequence in (device.sequences if part == device.op else ())
    ]


def is_spelling_open(design: Design) -> bool:
    """Whether the design may be for a release on either side of the change in `aie.dma_bd`."""
    return bool(design.releases & until("1.3") and design.releases & since("1.4"))


def budgets(design: Design, pushes: Sequence[PushItem]) -> Iterator[Budget]:
    if is_spelling_open(design) and all(push.queue.takes_memcpys for push in pushes):
        yield from (Budget(1, queued, memcpys_only=True) for chained, queued in _CHAINS_AND_QUEUES if chained == 1)
    yield from (Budget(*each) for each in _CHAINS_AND_QUEUES)


def prepare_trials(schedule: Schedule) -> None:
    """The engine has MLIR lower these dialects, and MLIR aborts if a running pass loads a dialect."""
    if any(prefix in schedule.design.source.translated for prefix in ("affine.", "linalg.")):
        schedule.design.context.load_all_available_dialects()
