"""Designs whose cores only copy, so that the result shows each element that they got, and in which order."""

from math import prod
from typing import NamedTuple

from brute_force import address_array


class Walk(NamedTuple):
    """One transfer. Its four loops are as a memcpy has them."""

    sizes: list[int]
    strides: list[int]
    offset: int = 0

    @property
    def extent(self):
        return int(address_array(list(zip(self.sizes, self.strides, strict=True))).max()) + self.offset + 1


class CopyDesign(NamedTuple):
    """Each round is a read, a write and a wait for that."""

    rounds: list[tuple[Walk, Walk]]
    #: Of a core's object, in elements.
    length: int
    #: 0 for one core with no mem tile, and else the cores behind the mem tile.
    parts: int = 1
    #: At the mem tile: from the shim, to the cores, from the cores, and to the shim.
    dims: tuple = ((), (), (), ())
    element: str = "i16"
    device: str = "npu2"
    uses_tasks: bool = True
    awaits_reads: bool = False
    is_logical: bool = False
    #: Whether the write goes to the buffer that is read.
    in_place: bool = False
    between_rounds: str = ""

    def text(self):
        cores = range(max(1, self.parts))
        tiles = {"shim": (0, "ShimNOCTile"), **({"mem": (1, "MemTile")} if self.parts else {})}
        tiles |= {f"core{at}": (2 + at, "CoreTile") for at in cores}
        lines = [
            f"%{name} = aie.logical_tile<{kind}>(?, ?)" if self.is_logical else f"%{name} = aie.tile(0, {row})"
            for name, (row, kind) in tiles.items()
        ]
        lines += ['%rtp = aie.buffer(%core0) {sym_name = "rtp"} : memref<1xi32>', *self._fifos()]
        lines += [*map(self._core, cores), self._sequence()]
        return "aie.device(" + self.device + ") {\n" + "\n".join(lines) + "\n}\n"

    def _fifos(self):
        def fifo(name, source, target, length):
            return f"aie.objectfifo @{name}({source}, {{{target}}}, 2 : i32) : !aie.objectfifo<{self._memref(length)}>"

        if not self.parts:
            return [fifo("in0", "%shim", "%core0", self.length), fifo("out0", "%core0", "%shim", self.length)]
        ends = [
            f"%mem dimensions{word}Stream [{', '.join(f'<size = {n}, stride = {s}>' for n, s in dims)}]"
            if dims
            else "%mem"
            for word, dims in zip(("From", "To", "From", "To"), self.dims, strict=True)
        ]
        parts, whole = range(self.parts), self.parts * self.length
        offsets = [at * self.length for at in parts] if self.parts > 1 else []
        return [
            fifo("in", "%shim", ends[0], whole),
            *(fifo(f"in{at}", ends[1], f"%core{at}", self.length) for at in parts),
            f"aie.objectfifo.link [@in] -> [{', '.join(f'@in{at}' for at in parts)}]([] {offsets})",
            *(fifo(f"out{at}", f"%core{at}", ends[2], self.length) for at in parts),
            fifo("out", ends[3], "%shim", whole),
            f"aie.objectfifo.link [{', '.join(f'@out{at}' for at in parts)}] -> [@out]({offsets} [])",
        ]

    def _memref(self, length):
        return f"memref<{length}x{self.element}>"

    def _core(self, at):
        held = self._memref(self.length)
        view = f"!aie.objectfifosubview<{held}>"
        return f"""aie.core(%core{at}) {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %ever = arith.constant 4294967295 : index
          scf.for %turn = %c0 to %ever step %c1 {{
            %xs = aie.objectfifo.acquire @in{at}(Consume, 1) : {view}
            %x = aie.objectfifo.subview.access %xs[0] : {view} -> {held}
            %ys = aie.objectfifo.acquire @out{at}(Produce, 1) : {view}
            %y = aie.objectfifo.subview.access %ys[0] : {view} -> {held}
            memref.copy %x, %y : {held} to {held}
            aie.objectfifo.release @in{at}(Consume, 1)
            aie.objectfifo.release @out{at}(Produce, 1)
          }}
          aie.end
        }}"""

    def _sequence(self):
        extents = [max(each[side].extent for each in self.rounds) for side in (0, 1)]
        types = [self._memref(max(extents) if self.in_place else each) for each in extents]
        buffers, lines = ("%a", "%a" if self.in_place else "%b"), []
        for turn, walks in enumerate(self.rounds):
            waits = []
            for side, (sizes, strides, offset) in enumerate(walks):
                name, task = ("@in", "@out")[side] + "0" * (not self.parts), f"%t{turn}_{side}"
                token = str(bool(side or self.awaits_reads)).lower()
                if self.uses_tasks:
                    bd = f"offset = {offset} len = {prod(sizes[1:])} sizes = {sizes} strides = {strides}"
                    lines.append(f"""{task} = aiex.dma_configure_task_for {name} {{
                      aie.dma_bd({buffers[side]} : {types[side]} {bd})
                      aie.end
                    }} {{issue_token = {token}, repeat_count = {sizes[0] - 1} : i32}}
                    aiex.dma_start_task({task})""")
                    waits.append(f"aiex.dma_{'await' if token == 'true' else 'free'}_task({task})")
                else:
                    lines.append(f"""aiex.npu.dma_memcpy_nd({buffers[side]}[0, 0, 0, {offset}]{sizes}{strides})
                      {{id = {side} : i64, issue_token = {token}, metadata = {name}}} : {types[side]}""")
                    waits += [f"aiex.npu.dma_wait {{symbol = {name}}}"] * (token == "true")
            lines += [*reversed(waits), self.between_rounds.format(turn=turn)]
        arguments = f"%a: {types[0]}" + f", %b: {types[1]}" * (not self.in_place)
        return f"aie.runtime_sequence({arguments}) {{\n" + "\n".join(lines) + "\n}"
