"""An xclbin or an ELF for people to read."""

from collections.abc import Iterator

from aiefold.lower.stream import listing
from aiefold.lower.stream.listing import Record
from aiefold.model.replay import replay
from aiefold.model.switch_registers import SwitchRegisters
from aiefold.runtime.compiled.array_model import enabled_cores, lock_values
from aiefold.runtime.compiled.container import Container, Kernel
from aiefold.runtime.compiled.elf import XRT_BUFFER
from aiefold.runtime.compiled.pdi import read_pdi
from aiefold.runtime.compiled.region import Region
from aiefold.wording import counted


def describe(container: Container) -> Record:
    """Plain data, as `--json` prints it."""
    return {
        "format": container.format,
        "uuid": container.uuid,
        "columns": container.columns,
        "start_columns": list(container.start_columns),
        "kernels": [_kernel(each) for each in container.kernels],
        "pdis": [{"id": key} | _configuration(pdi) for key, pdi in sorted(container.pdis.items())],
    }


def _kernel(kernel: Kernel) -> Record:
    sequence = kernel.stream and kernel.stream()
    uses = sequence and listing.buffers_of(sequence, replay(sequence))
    return {
        "name": kernel.name,
        "is_on_npu": kernel.is_on_npu,
        "arguments": [each._asdict() for each in kernel.arguments],
        "buffers": uses and [each for each in uses if each["index"] != XRT_BUFFER],
    }


def _configuration(pdi: Region) -> Record:
    writes, doubt = read_pdi(pdi)
    locks = sorted(lock_values(writes).items())
    return {
        "doubt": doubt,
        "cores": list(map(list, enabled_cores(writes))),
        "locks": [{"tile": list(tile), "lock": lock, "value": value} for (tile, lock), value in locks if value],
        "dmas": listing.transfers_of(writes),
        "routes": [
            {"from": str(source), "to": str(target), "packet_ids": ids and list(ids)}
            for source, target, ids, *_ in SwitchRegisters(writes).routes()
        ],
    }


def as_text(report: Record) -> str:
    return "\n".join(_lines(report)) + "\n"


def _lines(report: Record) -> Iterator[str]:
    yield report["format"] + (f", uuid {report['uuid']}" if report["uuid"] else "")
    if (columns := report["columns"]) is not None:
        starts = ", ".join(map(str, report["start_columns"]))
        yield counted(columns, "column") + (f", starting at {starts}" if starts else "")
    for kernel in report["kernels"]:
        arguments = ", ".join(f"{each['name']}: {each['type']}" for each in kernel["arguments"])
        if kernel["name"]:
            yield f"kernel {kernel['name']}({arguments})" + ("" if kernel["is_on_npu"] else ", not for the NPU")
        yield from (f"  {listing.argument_line(each)}" for each in kernel["buffers"] or ())
    for pdi in report["pdis"]:
        yield f"\nPDI {pdi['id']}" + (f", which may do more: {pdi['doubt']}" if pdi["doubt"] else "")
        lines = {
            "cores": [" ".join(str(tuple(tile)) for tile in pdi["cores"])] if pdi["cores"] else [],
            "routes": [
                f"{each['from']} -> {each['to']}" + (f"  packets {each['packet_ids']}" if each["packet_ids"] else "")
                for each in pdi["routes"]
            ],
            "DMAs, in words": [line for each in pdi["dmas"] for line in listing.transfer_lines(each)],
            "locks that start above 0": [
                "{0} lock {lock} = {value}".format(tuple(e["tile"]), **e) for e in pdi["locks"]
            ],
        }
        for title, own in lines.items():
            yield f"{title}:" + ("" if own else " none")
            yield from (f"  {line}" for line in own)
