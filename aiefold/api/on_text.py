"""The part of the API that needs our MLIR. It takes and returns plain data, so it can run in another process."""

from aiefold.dialect_ext.conversion.convert import check_target, convert
from aiefold.dialect_ext.printer import PrintOptions, print_design
from aiefold.dialect_ext.reader import read_design
from aiefold.errors import Diagnostic
from aiefold.passes.driver import Pipeline
from aiefold.passes.pipeline import parse_pipeline


def transform(
    text: str, name: str, pipeline: str, syntax: str | None, printing: dict[str, bool]
) -> tuple[str, list[Diagnostic]]:
    if syntax is not None:
        check_target(syntax)
    passes = Pipeline(parse_pipeline(pipeline))
    design = passes.run(read_design(text, name))
    if syntax is not None:
        convert(design, syntax)
    return print_design(design, PrintOptions(**printing)), design.remarks
