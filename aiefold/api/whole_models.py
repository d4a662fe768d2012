"""Packing a whole model. Importing this loads no MLIR."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from aiefold import files
from aiefold.api.sources import Bindings
from aiefold.errors import AiefoldError, UsageError
from aiefold.lower.packed.model_file import ModelEntry, PackedModel
from aiefold.lower.packed.opening import open_tensors
from aiefold.lower.packed.requests import Weight
from aiefold.lower.packed.rules import Rule, assign
from aiefold.lower.packed.tied import tied_weights
from aiefold.lower.packed.weights_file import check_not_packed
from aiefold.lower.packed.whole_model import check_replaceable, plan, write_model
from aiefold.model.packing import Packing
from aiefold.weights.rotary import RotaryOrder
from aiefold.weights.source import check_has_query_or_key


class ModelTensor(NamedTuple):
    name: str
    rule: Rule
    #: 0 for a tied weight that shares another's bytes.
    size_bytes: int
    entry: ModelEntry


class ModelPack(NamedTuple):
    tensors: list[ModelTensor]
    #: The tensors that no pattern takes. They are not written.
    left_out: list[str]


@files.protecting_inputs()
def pack_model(
    source: str | os.PathLike[str],
    rules: Sequence[Rule | str] | Mapping[str, str] | Rule | str,
    output: str | os.PathLike[str],
    *,
    rotary: RotaryOrder | None = None,
    raw: bool = False,
    keep_xclbin: bool = False,
    allow_growth: bool = False,
    bind: Bindings | None = None,
    syntax: str | None = None,
    tune: bool | Mapping[str, Any] = False,
    progress: Callable[[int, int], None] | None = None,
) -> ModelPack:
    """Writes the tensors that the rules take to a .safetensors or .q4nx file, or to a folder with the packed designs.

    A rule may be spelled as for `aiefold pack --rule`. `rotary` converts q and k to that order, and `raw` takes the
    stored arrays of quantized tensors. The next five options are those of `pack`, for each design. `progress` gets the
    bytes written, and those in all.
    """
    if isinstance(rules, Mapping):
        rules = [f"{pattern}={how}" for pattern, how in rules.items()]
    asked = [rules] if isinstance(rules, str | Rule) else rules
    parsed = [Rule.parse(each) if isinstance(each, str) else each for each in asked]
    model, output = open_tensors(source, raw=raw), Path(output)
    check_not_packed(model)
    check_replaceable(output)
    check_has_query_or_key(rotary, model)
    if isinstance(model, PackedModel):
        ties = {name: entry.same_as for name, entry in model.entries.items() if entry.same_as}
    else:
        ties = tied_weights(model)
    assigned, left_out = assign(model, ties, parsed)

    raw_rules = [rule for rule in parsed if rule.design and rule.design.raw]
    stored = open_tensors(source, raw=True) if raw_rules else model
    tensors = {each: (stored if each.rule in raw_rules else model)[each.source] for each in assigned}
    if rotary:
        tensors = {each: tensor.in_rotary_order(rotary) for each, tensor in tensors.items()}
    designs, packings = _packed_designs(parsed, keep_xclbin, allow_growth, bind, syntax, tune)
    planned = plan(assigned, tensors, packings, output)
    write_model(output, planned, designs, progress)
    return ModelPack([ModelTensor(each.name, each.rule, each.size_bytes, each.entry) for each in planned], left_out)


def _packed_designs(rules: Sequence[Rule], *options: Any) -> tuple[dict[str, str], dict[Rule, Packing]]:
    """Each design's text by its file's name, packed once for all the arguments that rules give it."""
    by_file: dict[Path, dict[Rule, Weight]] = {}
    for rule in rules:
        if rule.design:
            by_file.setdefault(Path(rule.design.source).resolve(), {})[rule] = rule.design
    if not by_file and any(options):
        raise UsageError(
            "--keep-xclbin, --allow-growth, --bind, --syntax and --tune are for a design, and no rule has one"
        )
    designs: dict[str, str] = {}
    packings: dict[Rule, Packing] = {}
    for requests in by_file.values():
        from aiefold.api.packing import packed_design  # Layouts start sooner without it.

        if (path := Path(next(iter(requests.values())).source)).name in designs:
            raise UsageError(f"two designs are named {path.name}, and both go into one folder; rename one")
        designs[path.name], by_name = packed_design(path, list(requests.values()), *options)
        for name, (packing, own) in by_name.items():
            if not own:
                raise AiefoldError(f"{path.name} marks %{name} as a weight; give it a rule, PATTERN={path.name}:{name}")
            packings |= {rule: packing for rule, request in requests.items() if request in own}
    return designs, packings
