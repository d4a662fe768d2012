"""The xclbin format, as XRT's xclbin.h lays it out."""

from uuid import UUID
from xml.etree import ElementTree

from aiefold.errors import AiefoldError, Position
from aiefold.runtime.compiled.container import XCLBIN, Container, Kernel, KernelArgument, check_apart, check_count
from aiefold.runtime.compiled.region import Region, as_name, printable

MAGIC = b"xclbin2\0"

_METADATA, _IP_LAYOUT, _PARTITION = 2, 8, 32
_SECTION_NAMES = {_METADATA: "EMBEDDED_METADATA", _IP_LAYOUT: "IP_LAYOUT", _PARTITION: "AIE_PARTITION"}
_HEADER_BYTES = 456
_NPU_IP_TYPE = 7
_KERNEL_ID_MASK = 0xFFF


def read_xclbin(data: bytes, name: str) -> Container:
    file = Region(name, "the file", memoryview(data))
    length, uuid, count = file.read("the header", "304x Q 104x 16s 16x I 4x")
    file.part("the xclbin", 0, length)
    sections: dict[int, Region] = {}
    for kind, offset, size in file.table("the section table", "I 20x Q Q", _HEADER_BYTES, count):
        sections.setdefault(kind, file.part(f"section {_SECTION_NAMES.get(kind, kind)}", offset, size))
    for kind, section in _SECTION_NAMES.items():
        if kind not in sections:
            message = f"this xclbin is not for a Ryzen AI NPU: it has no section {section}; build one with aiecc"
            raise AiefoldError(message, Position(name))
    partition = sections[_PARTITION]
    width, starts, starts_at, count, records_at = partition.read("the partition's header", "32x H 6x I I 72x I I")
    start_columns = partition.table("the start columns", "H", starts_at, check_count(partition, "starts", starts))
    pdis, served = _pdis(partition, records_at, check_count(partition, "PDIs", count))
    ids = _kernel_ids(sections[_IP_LAYOUT])
    kernels = tuple(
        Kernel(kernel, arguments, kernel in ids, 0 if len(pdis) == 1 else served.get(ids.get(kernel, -1)))
        for kernel, arguments in _signatures(sections[_METADATA]).items()
    )
    if not any(each.is_on_npu for each in kernels):
        raise AiefoldError("this xclbin has no kernel for an NPU; build one with aiecc", Position(name))
    return Container(
        name, XCLBIN, str(UUID(bytes=uuid)), kernels, width, tuple(each for (each,) in start_columns), pdis
    )


def _pdis(partition: Region, offset: int, count: int) -> tuple[dict[int, Region], dict[int, int]]:
    """Each PDI by its place, and the place of each kernel id's."""
    pdis, served, entries = {}, dict[int, int](), 0
    for index, record in enumerate(partition.table("the PDI table", "16x I I I I 64x", offset, count)):
        size, image_at, groups, groups_at = record
        pdis[index] = partition.part("the PDI", image_at, size)
        for ids, ids_at in partition.table("the CDO groups", "16x I I 72x", groups_at, groups):
            entries = check_count(partition, "CDO groups and kernel ids", entries + 1 + ids)
            served |= {each: index for (each,) in partition.table("the kernel ids", "Q", ids_at, ids)}
    check_apart(partition, "PDIs", pdis.values())
    return pdis, served


def _kernel_ids(layout: Region) -> dict[str, int]:
    """Of the kernels that run on the NPU. An instance is called KERNEL:INSTANCE."""
    [count] = layout.read("the count of IPs", "I")
    return {
        as_name(instance).partition(":")[0]: kernel_id & _KERNEL_ID_MASK
        for kind, kernel_id, instance in layout.table("the IPs", "I 2x H 8x 64s", 8, check_count(layout, "IPs", count))
        if kind == _NPU_IP_TYPE
    }


def _signatures(metadata: Region) -> dict[str, tuple[KernelArgument, ...]]:
    try:
        project = ElementTree.fromstring(bytes(metadata.data).rstrip(b"\0"))
        return {
            printable(kernel.attrib["name"]): tuple(
                KernelArgument(
                    printable(each.attrib["name"]), printable(each.get("type", "")), each.get("addressQualifier") == "1"
                )
                for each in sorted(kernel.iterfind("arg"), key=lambda each: int(each.attrib["id"]))
            )
            for kernel in project.iterfind("platform/device/core/kernel")
        }
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise metadata.damaged(f"the XML of its kernels cannot be read ({printable(str(error))})") from None
