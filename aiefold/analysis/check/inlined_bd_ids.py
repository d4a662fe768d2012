"""aiecc gives out BD ids after it has inlined every call, and the load of a PDI frees none."""

from aiefold.errors import AiefoldError
from aiefold.model.bd_ids import assign_ids
from aiefold.model.findings import Fault, Finding
from aiefold.model.sequence import RuntimeSequence
from aiefold.sim.configurations import Machines


def ids_across_stages(machines: Machines) -> list[Finding]:
    if len(machines) < 2:
        return []
    first, events = machines[0], [event for machine in machines for event in machine.events]
    try:
        assign_ids(RuntimeSequence("", first.device, events, first.locate, {}, None, {}), spare_memcpys=False)
    except AiefoldError as error:
        why = "a task that an earlier call has not freed keeps its id after a PDI's load"
        return [Finding(Fault.FIELD_RANGE, error.message, error.position or first.locate(None)).with_note(why)]
    return []
