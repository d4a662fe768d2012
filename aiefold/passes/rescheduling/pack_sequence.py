"""Rewrites a sequence, and the ObjectFifos that it feeds, for weights that are stored as they are consumed."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from math import prod
from typing import NamedTuple

from mlir import ir

from aiefold.access import Pattern
from aiefold.access.composing import IrregularError
from aiefold.analysis.fifo_permutations import EndKey, FifoPermutation
from aiefold.analysis.verify.packed_weights import as_consumed, permutations_of_weights
from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.syntax.releases import until
from aiefold.dialect_ext.to_model.arguments import argument_label, arguments_of, bound_values
from aiefold.dialect_ext.to_model.packings import buffer_indices, read_packings, write_packings
from aiefold.dialect_ext.to_model.value_types import type_of
from aiefold.dialect_ext.views.device import DeviceView
from aiefold.dialect_ext.views.fifo import FifoView
from aiefold.errors import AiefoldError, Diagnostic, UndecidedError
from aiefold.lower.schedule.items import ChannelQueue, PushItem
from aiefold.lower.schedule.scheduler import schedule
from aiefold.lower.schedule.split_transfers import PlanError, legalized
from aiefold.lower.schedule.weight_order import Order, implied_shape, lay_out
from aiefold.model.bd import Bd, Memory
from aiefold.model.packing import Packing
from aiefold.model.program import Program
from aiefold.model.sequence import Push, Task
from aiefold.passes.rescheduling.budgets import budgets
from aiefold.passes.rescheduling.proof import SequenceProof
from aiefold.passes.rescheduling.read_items import ItemSequence
from aiefold.passes.rescheduling.version import SequenceVersion

#: On a runtime sequence: the indices or names of the arguments that are weights.
WEIGHTS = "aiefold.weights"


class Options(NamedTuple):
    keep_xclbin: bool
    allow_growth: bool


def chosen_arguments(design: Design, sequences: Sequence[ir.Operation], asked: Sequence[str]) -> list[list[int]]:
    """For each sequence, the indices of the weights that are not yet packed."""
    chosen, unused = [], set(asked)
    for sequence in sequences:
        labels = _buffers_by_label(sequence)
        marks = sequence.attributes.get(WEIGHTS)
        marked = [str(getattr(each, "value", each)) for each in marks] if isinstance(marks, ir.ArrayAttr) else []
        if (marks is not None and not isinstance(marks, ir.ArrayAttr)) or set(marked) - labels.keys():
            raise design.error(sequence.location, f'{WEIGHTS} must list buffers of the sequence, as in [1] or ["b"]')
        own = {labels[key] for label in (*asked, *marked) if (key := label.removeprefix("%")) in labels}
        unused -= {label for label in asked if label.removeprefix("%") in labels}
        chosen.append(sorted(own - read_packings(design, sequence).keys()))
    if unused:
        raise AiefoldError(f"no sequence has a buffer '{min(unused)}' to pack", design.locate(None))
    return chosen


def _buffers_by_label(sequence: ir.Operation) -> dict[str, int]:
    arguments = arguments_of(sequence)
    return {label: at for at in buffer_indices(sequence) for label in (str(at), argument_label(arguments[at], at))}


def renumber_for_binding(
    design: Design, sequence: ir.Operation, asked: Sequence[str], bindings: Mapping[str, int]
) -> list[int]:
    """The index that each weight will have once the bound scalars are gone. The sequence's marks move likewise."""
    bound = bound_values(design, arguments_of(sequence), bindings)
    moved = {index: index - sum(gone < index for gone in bound) for index in buffer_indices(sequence)}
    chosen_arguments(design, [sequence], asked)
    if bound and (marked := chosen_arguments(design, [sequence], [])[0]):
        sequence.attributes[WEIGHTS] = ir.Attribute.parse(str([moved[index] for index in marked]), sequence.context)
    return [moved[_buffers_by_label(sequence)[label.removeprefix("%")]] for label in asked]


def record_every_weight(design: Design, sequence: ir.Operation, asked: Sequence[str]) -> dict[str, Packing]:
    """By name. A weight that the pass has left alone is recorded as being stored in its plain order."""
    packings, arguments = read_packings(design, sequence), arguments_of(sequence)
    for index in chosen_arguments(design, [sequence], asked)[0]:
        type_ = type_of(arguments[index].type)
        plain = (Pattern.of([prod(type_.shape)], [1]),)
        packings[index] = Packing(index, buffer_indices(sequence).index(index), type_.dtype, type_.shape, plain)
    write_packings(sequence, packings.values())
    return {argument_label(arguments[index], index): packing for index, packing in packings.items()}


def pack(version: SequenceVersion, indices: list[int], options: Options, pass_name: str) -> SequenceVersion:
    """The sequence as it then is."""
    design, device, sequence = version.design, version.device, version.op
    if design.releases == until("2025"):
        raise design.error(
            sequence.location, "in 2025's spelling a sequence cannot say that it is packed; give --syntax"
        )
    try:
        read = version.read
    except UndecidedError as error:
        raise AiefoldError(f"cannot pack the weights of this sequence: {error.message}", error.position) from None
    items, old = read.items, read.program
    pushes = {index: _pushes_of(design, sequence, index, read) for index in indices}
    # Another sequence may send something else down the same fifos.
    is_alone = len(device.sequences) == 1
    may_strip = is_alone and not options.keep_xclbin
    packings, new_pushes, permutations = _layouts(
        design, old, sequence, pushes, options._replace(keep_xclbin=not may_strip)
    )
    if not packings:
        return version
    weights = {*packings, *read_packings(design, sequence)}
    proof = SequenceProof(design, as_consumed(old, weights, is_alone=is_alone), pass_name)
    new_items = [new_pushes.get(item, item) if isinstance(item, PushItem) else item for item in items]
    trace, every_packing = proof.trace, read_packings(design, sequence) | packings
    _remove_dimensions(device, frozenset().union(*(permutation.ends for permutation in permutations.values())))
    for budget in budgets(design, [item for item in new_items if isinstance(item, PushItem)]):
        with suppress(PlanError):
            new = version.rewritten(schedule(legalized(new_items, budget), budget, trace).actions)
            for index, packing in packings.items():
                argument = arguments_of(new.op)[index]
                element, space = argument.type.element_type, argument.type.memory_space
                argument.set_type(ir.MemRefType.get([packing.elements], element, memory_space=space))
            write_packings(new.op, every_packing.values())
            after = as_consumed(new.program, weights, is_alone=is_alone)
            if proof.objection_to(after) is None:
                sequence.erase()
                return new
            new.op.erase()
    raise design.error(sequence.location, "no schedule for the packed transfers is sure to end; see `aiefold check`")


def _pushes_of(design: Design, sequence: ir.Operation, index: int, read: ItemSequence) -> list[PushItem]:
    items, _, spelling, program = read
    assert program.sequence is not None
    argument = arguments_of(sequence)[index]
    name, type_ = f"%{argument_label(argument, index)}", type_of(argument.type)
    number = spelling.buffers.get(argument)
    pushes = [item for item in items if isinstance(item, PushItem) and item.data and item.data.buffer == number]
    if written := next((push for push in pushes if not push.queue.sends), None):
        raise design.error(written.origin, f"{name} is no weight: the design writes it here")
    if -1 in type_.shape or type_.element_bits % 8:
        raise design.error(sequence.location, f"{name} must have a fixed shape, and elements of whole bytes")
    for user in (use.owner.operation for use in argument.uses):
        if user.name not in ("aie.dma_bd", "aiex.npu.dma_memcpy_nd"):
            raise design.error(user.location, f"cannot pack {name}, since this {user.name} uses it")
    memory, own = _memory_of(program, index), set(pushes)
    starts = (event for event in program.sequence.events if isinstance(event, Push))
    for start, push in zip(starts, (item for item in items if isinstance(item, PushItem)), strict=True):
        chain = start.first.chain if isinstance(start.first, Task) else ()
        if push not in own and any(isinstance(each, Bd) and each.memory == memory for each in chain):
            raise design.error(push.origin, f"cannot pack {name}: this transfer has locks, packets or a second buffer")
    if not pushes:
        raise design.error(sequence.location, f"the design never reads {name}")
    return pushes


def _memory_of(program: Program, place: int) -> Memory:
    assert program.surroundings is not None
    return next(Memory("argument", each.number) for each in program.surroundings.arguments if each.place == place)


def _layouts(
    design: Design, program: Program, sequence: ir.Operation, pushes: dict[int, list[PushItem]], options: Options
) -> tuple[dict[int, Packing], dict[PushItem, PushItem], dict[str, FifoPermutation]]:
    """A weight that cannot be packed is left out, which may leave a fifo that it shares as it is."""
    arguments = arguments_of(sequence)
    bits = {_memory_of(program, index): type_of(arguments[index].type).element_bits for index in pushes}
    permutations = {} if options.keep_xclbin else permutations_of_weights(program, bits)
    queues = {push.queue for each in pushes.values() for push in each}
    orders: dict[ChannelQueue, Order] = {
        queue: permutations[str(queue.channel)].order for queue in queues if str(queue.channel) in permutations
    }
    packings, new_pushes = {}, dict[PushItem, PushItem]()
    for index, its_pushes in pushes.items():
        argument = arguments[index]
        type_, size = type_of(argument.type), prod(type_of(argument.type).shape)
        try:
            order, new = lay_out(its_pushes, orders)
            shape = type_.shape if len(type_.shape) > 1 else implied_shape(its_pushes, size)
            packing = Packing(index, buffer_indices(sequence).index(index), type_.dtype, shape, order)
            if (reach := max(each.extent for each in order)) > size:
                raise design.error(its_pushes[0].origin, f"the design reads element {reach - 1} of a weight of {size}")
            why = None
            if packing.elements > size and not options.allow_growth:
                why = f"its windows overlap, so {size:,} elements would be {packing.elements:,}; see allow-growth"
        except IrregularError as error:
            why = str(error)
        if why:
            message = f"%{argument_label(argument, index)} is left as it is: {why}"
            design.remarks.append(Diagnostic(message, design.locate(its_pushes[0].origin), "remark"))
            others = {key: value for key, value in pushes.items() if key != index}
            return _layouts(design, program, sequence, others, options)
        packings[index] = packing
        new_pushes |= new
    return packings, new_pushes, permutations


def _remove_dimensions(device: DeviceView, ends: Collection[EndKey]) -> None:
    for name in sorted({name for name, _ in ends}):
        if view := FifoView.of(device.symbols[name.removeprefix("@")], device):
            view.respell([() if (name, at) in ends else end.dims for at, end in enumerate(view.ends)])
