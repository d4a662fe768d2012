"""The ELFs that aiebu makes, read as XRT's xrt_elf.cpp reads them."""

import re
from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple
from uuid import UUID

from aiefold.access.registers import DESCRIPTOR_SPACING_BYTES, WORD_BYTES
from aiefold.errors import AiefoldError, Position
from aiefold.lower.stream.container import ELF, XCLBIN, added_to_patch, read_stream
from aiefold.model.sequence import BlockWrite, Event, Patch, RuntimeSequence
from aiefold.runtime.compiled.container import (
    FULL_ELF,
    INSTRUCTION_ELF,
    LAUNCH_ARGUMENTS,
    Container,
    Kernel,
    KernelArgument,
    check_apart,
    check_count,
)
from aiefold.runtime.compiled.region import Region

MAGIC = b"\x7fELF"
#: Stands for a buffer that XRT provides itself, such as that of the control packets.
XRT_BUFFER = -1

_ELF32, _AIE2_ABIS = 1, (69, 70)
_GROUP, _NO_BITS = 17, 8
_SYMBOL, _SYMBOL_BYTES, _RELOCATION_BYTES = "I 10x H", 16, 12
_SHIM_DESCRIPTOR_SCHEME = 5
_BLOCK_HEADER_BYTES = 16
_MANGLED = re.compile(r"_Z(\d{1,4})(.*)")
_PDI_SECTION = re.compile(r"\.pdi\.(\d{1,5})")


class _Section(NamedTuple):
    name: str
    type: int
    info: int
    content: Region


#: By the offset of each descriptor in a stream: its argument, and the offset in that.
_Relocations = dict[int, tuple[int, int]]


def read_elf(data: bytes, name: str) -> Container:
    file = Region(name, "the file", memoryview(data))
    width, abi, version, table_at, count, names_index = file.read("the header", "4x B 2x B B 23x I 12x H H")
    if width != _ELF32 or abi not in _AIE2_ABIS:
        message = "this ELF is not for npu1 or npu2, or is a core's program; give the aie.elf that aiecc builds"
        raise AiefoldError(message, Position(name))
    sections = _sections(file, table_at, check_count(file, "sections", count), names_index)
    check_apart(file, "sections", (each.content for each in sections))
    named = {each.name: each.content for each in reversed(sections)}
    configuration, identity = named.get(".note.xrt.configuration"), named.get(".note.xrt.UID")
    relocations = _relocations(named, version, 0 if configuration else len(LAUNCH_ARGUMENTS))
    groups = [_group(each, named) for each in sections if each.type == _GROUP] or [("", (), list(range(count)))]
    kernels, taken = [], set()
    for kernel, arguments, members in groups:
        streams = [index for index in members if index < count and sections[index].name.startswith(".ctrltext")]
        if len(streams) != 1:
            raise file.damaged(f"its kernel {kernel!r} has {len(streams)} sections .ctrltext, where it needs one")
        if streams[0] in taken:
            raise file.damaged(f"its kernel {kernel!r} has the stream of another")
        taken.add(streams[0])
        stream = partial(_stream, sections[streams[0]].content, relocations[streams[0]])
        kernels.append(Kernel(kernel, arguments, stream=stream))
    return Container(
        name,
        FULL_ELF if configuration else INSTRUCTION_ELF,
        str(UUID(bytes=_note(identity, "16s")[0])) if identity else None,
        tuple(kernels),
        _note(configuration, "I")[0] if configuration else None,
        (),
        {int(found[1]): content for key, content in named.items() if (found := _PDI_SECTION.fullmatch(key))},
    )


def _sections(file: Region, offset: int, count: int, names_index: int) -> list[_Section]:
    rows = list(file.table("the section table", "I I 8x I I 4x I 8x", offset, count))
    if names_index >= count:
        raise file.damaged(f"the names are said to be in section {names_index} of {count}")
    names = file.part("the section of names", *rows[names_index][2:4])
    return [
        _Section(name := names.name(name_at), kind, info, file.part(f"section {name}", at, size * (kind != _NO_BITS)))
        for name_at, kind, at, size, info in rows
    ]


def _note(section: Region, layout: str) -> tuple[Any, ...]:
    [owner_bytes] = section.read("the note", "I")
    return section.read("the note", layout, 12 + owner_bytes + -owner_bytes % WORD_BYTES)


def _symbol(named: dict[str, Region], table: str, names: str, index: int, user: Region) -> tuple[str, int]:
    if table not in named or names not in named:
        raise user.damaged(f"{user.what} needs the sections {table} and {names}")
    name_at, section = named[table].read(f"symbol {index}", _SYMBOL, index * _SYMBOL_BYTES)
    return named[names].name(name_at), section


def _group(group: _Section, named: dict[str, Region]) -> tuple[str, tuple[KernelArgument, ...], list[int]]:
    """A group is one sequence. Its symbol points to that of its device, which is mangled as a C++ function."""
    sequence, parent = _symbol(named, ".symtab", ".strtab", group.info, group.content)
    signature, _ = _symbol(named, ".symtab", ".strtab", parent, group.content)
    if not (found := _MANGLED.fullmatch(signature)):
        raise group.content.damaged(f"{signature!r} is no kernel's signature")
    device, types = found[2][: int(found[1])], re.findall("P+.", found[2][int(found[1]) :])
    count = check_count(group.content, "members of a group", len(group.content.data) // WORD_BYTES)
    _, *members = group.content.read("the group", f"{max(count, 1)}I")
    arguments = tuple(KernelArgument(f"argv{index}", "char *", True) for index in range(len(types)))
    return f"{device}:{sequence}", arguments, members


def _relocations(named: dict[str, Region], version: int, first_buffer: int) -> dict[int, _Relocations]:
    """For each section. A symbol that is a number is an argument of the kernel."""
    found: dict[int, _Relocations] = defaultdict(dict)
    symbols: dict[int, tuple[str, int]] = {}
    if table := named.get(".rela.dyn"):
        for offset, info, addend in table.table("the relocations", "III", 0, len(table.data) // _RELOCATION_BYTES):
            index, scheme = divmod(info, 256)
            if version == 1:
                addend, scheme = divmod(addend, 16)
            if index not in symbols:
                symbols[index] = _symbol(named, ".dynsym", ".dynstr", index, table)
            name, section = symbols[index]
            if scheme == _SHIM_DESCRIPTOR_SCHEME:
                argument = int(name) - first_buffer if name.isdecimal() else XRT_BUFFER
                found[section][offset] = max(argument, XRT_BUFFER), addend
    return found


def _stream(section: Region, relocations: _Relocations) -> RuntimeSequence:
    """XRT goes by the relocations, so they take the place of the stream's own patches."""

    def locate(origin: object) -> Position:
        return section.position(origin if isinstance(origin, int) else 0)

    try:
        sequence = read_stream(bytes(section.data), section.file, ELF)
    except AiefoldError as error:
        raise AiefoldError(f"{section.what}: {error.message}", locate(error.position and error.position.byte)) from None
    events: list[Event] = []
    flow = ELF
    for event in sequence.events:
        if not isinstance(event, Patch):
            events.append(event)
        if isinstance(event, BlockWrite) and isinstance(event.origin, int):
            for within in range(0, len(event.words) * WORD_BYTES, DESCRIPTOR_SPACING_BYTES):
                if found := relocations.get(event.origin + _BLOCK_HEADER_BYTES + within):
                    events.append(Patch(event.origin, event.address + within + WORD_BYTES, *found))
                    flow = XCLBIN if found[1] >= added_to_patch(found[0], XCLBIN) > 0 else flow
    return sequence._replace(events=events, locate=locate, exact_words={}, flow=flow)
