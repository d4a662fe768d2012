"""From one device and one of its sequences to a machine."""

from collections.abc import Mapping

from mlir import ir, passmanager

from aiefold.dialect_ext.to_model.configuration import read_allocations
from aiefold.dialect_ext.to_model.entry_points import EntryPoint
from aiefold.dialect_ext.to_model.machine import placing
from aiefold.dialect_ext.to_model.machine.context import Reading
from aiefold.dialect_ext.to_model.machine.cores import read_core
from aiefold.dialect_ext.to_model.machine.object_fifos import ObjectFifos
from aiefold.dialect_ext.to_model.machine.physical import read_physical
from aiefold.dialect_ext.to_model.machine.sequence import read_steps
from aiefold.errors import AiefoldError, UndecidedError, UsageError
from aiefold.model.findings import Fault, Finding, undecided
from aiefold.model.machine import Machine, Port

_ROUTED = "aiefold follows flows, not switch settings; give the design as it is before it is routed"
_NOT_MODELLED = {
    "aie.connect": _ROUTED,
    "aie.packet_rules": _ROUTED,
    "aie.objectfifo.pool": "aiefold follows ObjectFifos before they are split into pools, and once they are lowered",
    "aie.route": "aiefold follows ObjectFifos before they are split into routes, and once they are lowered",
    "aie.objectfifo.register_external_buffers": "external buffers are driven by a host program that aiefold cannot see",
    "aie.objectfifo.register_process": "run --aie-register-objectFifos first",
    "aiex.broadcast_packet": "run --aie-lower-broadcast-packet first",
    "aiex.multicast": "run --aie-lower-multicast first",
}
#: MLIR's own passes turn these dialects into loops, loads and stores.
_LOWERED_BY = {"linalg.": "convert-linalg-to-loops", "affine.": "lower-affine"}


def read_machine(entry: EntryPoint, bindings: Mapping[str, int], *, unlimited: bool = False) -> Machine:
    """It changes the design. With `unlimited`, the sequence's transfers need no BD ids and fit whatever they are."""
    design, device, sequence = entry
    with design.context, ir.Location.unknown():
        reading = Reading(design, device)
        if any(name.startswith(tuple(_LOWERED_BY)) for name in reading.ops):
            with design.collecting_diagnostics():
                passmanager.PassManager.parse(f"builtin.module({','.join(_LOWERED_BY.values())})").run(device.op)
            reading = Reading(design, device)
        machine = reading.machine
        placing.place(device, reading.ops)
        machine.names = {Port.of(channel): name for name, channel in read_allocations(device).items()}
        read_physical(reading)
        fifos = ObjectFifos(reading)
        links = fifos.read_links()
        machine.cores = [read_core(reading, fifos, op) for op in reading.ops["aie.core"]]
        fifos.lower(links)
        for name, why in _NOT_MODELLED.items():
            for op in reading.ops[name][:1]:
                reading.fault(Fault.UNDECIDED, op.location, why)
        if sequence is None:
            reading.fault(Fault.UNDECIDED, None, "the design has no runtime sequence, so nothing shows what it must do")
            return machine
        try:
            read_steps(reading, sequence, bindings, fifos.channels, unlimited=unlimited)
        except UsageError:
            raise
        except AiefoldError as error:
            found = (error.message, error.position or design.locate(None))
            is_undecided = isinstance(error, UndecidedError)
            machine.findings.append(undecided(*found) if is_undecided else Finding(Fault.FIELD_RANGE, *found))
    return machine
