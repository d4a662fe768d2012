"""A plugin whose passes each make one common mistake."""

from dataclasses import dataclass

from mlir import ir

from aiefold.passes.base import Pass


def first(op, name):
    found = []
    op.walk(lambda each: (found.append(each), ir.WalkResult.ADVANCE)[1])
    return next(each for each in found if each.name == name)


@dataclass(frozen=True)
class Erase(Pass):
    name = "erase"
    op: str

    def run(self, op, design):
        first(op, self.op).erase()


@dataclass(frozen=True)
class DropAttribute(Pass):
    name = "drop-attribute"
    op: str
    attribute: str

    def run(self, op, design):
        del first(op, self.op).attributes[self.attribute]


@dataclass(frozen=True)
class Move(Pass):
    name = "move"
    op: str
    after: str

    def run(self, op, design):
        first(op, self.op).move_after(first(op, self.after))


def register(registry):
    for each in (Erase, DropAttribute, Move):
        registry.add_pass(each)
