"""Writes PDIs, xclbins and ELFs, from the layouts in XRT's xclbin.h and xrt_elf.cpp."""

import hashlib
import struct

LAUNCH = (("opcode", 0), ("instr", 1), ("ninstr", 0))


def words(*values):
    return struct.pack(f"<{len(values)}I", *values)


def at(column, row, offset):
    return column << 25 | row << 20 | offset


def write(address, value):
    return words(0x20103, address, value)


def masked(address, mask, value):
    return words(0x30102, address, mask, value)


def block(address, *values):
    length = len(values) + 2
    return words(*((length << 16 | 0x105,) if length < 255 else (0xFF0105, length)), 0, address, *values)


def pdi(*commands):
    body = b"".join(commands)
    header = (4, 0x004F4443, 0x200, len(body) // 4)
    start = words(0xDD, 0x11223344, 0x55667788, 0x99AABBCC, 0, 0, 0, 1, 208 // 4).ljust(208 + 32, b"\0")
    return (start + words(336 // 4)).ljust(336, b"\0") + words(*header, ~sum(header) % 2**32) + body


def signature(buffers=5, launch=LAUNCH):
    return (*launch, *((f"bo{index}", 1) for index in range(buffers)))


def xclbin(*pdis, columns=1, starts=(0,), kernels=None, design=None, without=()):
    """Kernel number N has the id 0x901 + N, and is served by PDI number N."""
    kernels = kernels or {"MLIR_AIE": signature()}
    xml = "".join(
        f'<kernel name="{name}">'
        + "".join(
            f'<arg name="{arg}" addressQualifier="{kind}" id="{n}" type="{"void*" if kind else "uint32_t"}"/>'
            for n, (arg, kind) in enumerate(arguments)
        )
        + "</kernel>"
        for name, arguments in kernels.items()
    )
    ips = (struct.pack("<IHHq64s", 7, 1, 0x901 + n, -1, f"{name}:IP".encode()) for n, name in enumerate(kernels))
    sections = {
        32: _partition(pdis, columns, starts),
        2: f"<project><platform><device><core>{xml}</core></device></platform></project>".encode(),
        8: words(len(kernels), 0) + b"".join(ips),
    } | ({15: design.encode()} if design else {})
    sections = {kind: content for kind, content in sections.items() if kind not in without}
    table, body = b"", b""
    for kind, content in sections.items():
        table += struct.pack("<I20xQQ", kind, 456 + 40 * len(sections) + len(body), len(content))
        body += content + bytes(-len(content) % 8)
    header = bytearray(b"xclbin2\0\xff\xff\xff\xff".ljust(456, b"\0"))
    struct.pack_into("<Q", header, 304, 456 + len(table) + len(body))
    struct.pack_into("<16s16xI", header, 416, hashlib.sha256(body).digest()[:16], len(sections))
    return bytes(header) + table + body


def _partition(pdis, columns, starts):
    heap = bytearray(184)

    def array(data, count):
        heap.extend(data)
        return words(count, len(heap) - len(data))

    records = b""
    for number, image in enumerate(pdis):
        group = (bytes(16) + array(struct.pack("<Q", 0x901 + number), 1)).ljust(96, b"\0")
        records += (bytes(16) + array(image, len(image)) + array(group, 1)).ljust(96, b"\0")
    heap[32:34] = struct.pack("<H", columns)
    heap[40:48] = array(struct.pack(f"<{len(starts)}H", *starts), len(starts))
    heap[120:128] = array(records, len(pdis))
    return bytes(heap)


def elf(stream, patches, *, pdi=None, columns=1, buffers=3, design=None, more=()):
    """With a `pdi` it is a full ELF. `patches` has (the BD's offset in the stream, the symbol, the addend).

    `more` has further sections, as (name, type, info, content). They are numbered from 12, and symbol 3 is "other".
    """
    symbols = list(dict.fromkeys(name for _, name, _ in patches))
    names = b"".join(b"\0" + name.encode() for name in symbols) + b"\0"
    kernel = b"\0_Z4main" + b"Pc" * buffers + b"\0"

    def symbol(name_at, kind, section):
        return struct.pack("<IIIBBH", name_at, 0, 0, kind, 0, section)

    sections = [
        (".ctrltext.0" if pdi else ".ctrltext", 1, 0, stream),
        (".dynstr", 3, 0, names),
        (".dynsym", 11, 0, bytes(16) + b"".join(symbol(names.index(f"\0{n}\0".encode()) + 1, 1, 1) for n in symbols)),
        (".rela.dyn", 4, 0, b"".join(words(o, symbols.index(n) + 1 << 8 | 5, addend) for o, n, addend in patches)),
        (".note.xrt.UID", 7, 0, words(4, 16, 4) + b"XRT\0" + bytes(range(16))),
    ]
    if pdi:
        sections += [
            (".pdi.1", 1, 0, pdi),
            (".strtab", 3, 0, kernel + b"sequence\0other\0"),
            (".symtab", 2, 0, bytes(16) + symbol(1, 2, 0) + b"".join(symbol(len(kernel) + n, 1, 1) for n in (0, 9))),
            (".group.0", 17, 2, words(1, 1)),
            (".note.xrt.configuration", 7, 0, words(4, 4, 6) + b"XRT\0" + words(columns)),
            (".design", 1, 0, (design or "").encode()),
            *more,
        ]
    titles = b"".join(b"\0" + each[0].encode() for each in sections) + b"\0.shstrtab\0"
    table, body = bytes(40), b""
    for name, kind, info, content in [*sections, (".shstrtab", 3, 0, titles)]:
        table += words(
            titles.index(f"\0{name}\0".encode()) + 1, kind, 0, 0, 52 + len(body), len(content), 0, info, 0, 0
        )
        body += content
    start, count = b"\x7fELF\1\1\1\x45" + (b"\x10" if pdi else b"\2"), len(sections) + 2
    return (
        struct.pack("<16sHHIIIIIHHHHHH", start, 2, 1, 1, 0, 0, 52 + len(body), 0, 52, 0, 0, 40, count, count - 1)
        + body
        + table
    )
