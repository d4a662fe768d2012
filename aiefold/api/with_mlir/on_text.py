"""Running passes, emitting and packing, on a design's text."""

from aiefold.api.with_mlir.reading import design_in
from aiefold.dialect_ext.printer import PrintOptions, print_design
from aiefold.dialect_ext.reader import read_design
from aiefold.dialect_ext.to_model.arguments import check_all_bind
from aiefold.dialect_ext.to_model.entry_points import entries_of, only_sequence
from aiefold.dialect_ext.to_model.packings import kernel_buffers, read_packings
from aiefold.dialect_ext.to_model.program import read_program
from aiefold.errors import Diagnostic
from aiefold.lower.stream.emitter import emit_stream
from aiefold.model.packing import Packing
from aiefold.passes.driver import Pipeline
from aiefold.passes.pipeline import Step, parse_pipeline


def check_pipeline(pipeline: str) -> tuple[None, list[Diagnostic]]:
    Pipeline(parse_pipeline(pipeline))
    return None, []


def transform(
    text: str, name: str, pipeline: str, syntax: str | None, printing: dict[str, bool]
) -> tuple[str, list[Diagnostic]]:
    design = Pipeline(parse_pipeline(pipeline), syntax).run(read_design(text, name))
    return print_design(design, PrintOptions(**printing)), design.remarks


def emit(
    data: bytes, name: str, bindings: dict[str, int], wanted: str | None, flow: str | None
) -> tuple[bytes, list[Diagnostic]]:
    entry = only_sequence(design_in(data, name), wanted)
    check_all_bind([entry.op] if entry.op else [], bindings)
    sequence = read_program(entry, bindings).require_words()
    stream = emit_stream(sequence, flow)
    if trace := entry.device.unlowered_trace:
        message = (
            f"cannot emit this {trace.name}: aiecc chooses a trace's routes and channel; give the file that it "
            "writes once it has, input_with_addresses.mlir in its .prj folder"
        )
        raise entry.design.error(trace.location, message)
    return stream, list(sequence.warnings)


def pack_design(
    data: bytes,
    name: str,
    labels: list[str],
    keep_xclbin: bool,
    allow_growth: bool,
    bindings: dict[str, int],
    syntax: str | None,
    tuning: str | None,
) -> tuple[tuple[str, dict[str, Packing], list[int], list[tuple[str, int]]], list[Diagnostic]]:
    """The packed design, each weight's packing by its name, each label's argument, and the kernels' buffers."""
    from aiefold.passes.rescheduling import pack_sequence  # The others start sooner without it.

    design = design_in(data, name)
    if sum(entry.op is not None for entry in entries_of(design, None)) > 1:
        raise design.error(None, "there are several sequences, and a packed folder is for a design with one")
    if (sequence := only_sequence(design, None).op) is None:
        raise design.error(None, "the design has no runtime sequence")
    if read_packings(design, sequence):
        raise design.error(sequence.location, "this design is packed already; give the plain one")
    indices = pack_sequence.renumber_for_binding(design, sequence, labels, bindings)
    labels = list(map(str, indices))
    steps = [Step("aiefold-bind", " ".join(f"{key}={value}" for key, value in bindings.items()))] * bool(bindings)
    options = f"weights='{','.join(labels)}' keep-xclbin={keep_xclbin:d} allow-growth={allow_growth:d}"
    steps += Step("aiefold-pack-weights", options), *(() if tuning is None else [Step("aiefold-tune", tuning)])
    design = Pipeline(steps, syntax).run(design)
    entry = only_sequence(design, None)
    packings = pack_sequence.record_every_weight(design, entry.op, labels)
    return (print_design(design), packings, indices, kernel_buffers(entry.device)), design.remarks
