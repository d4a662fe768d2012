"""What a design moves where, and how long that is predicted to take. Importing this loads no MLIR."""

import os
from collections.abc import Mapping
from pathlib import Path

from aiefold.api.isolation import call_with_mlir, collector_paused
from aiefold.api.sources import Bindings, Source, by_label, contents
from aiefold.report.explanation import Explanation
from aiefold.sim.timing.given import cycles_by_name
from aiefold.sim.timing.profile import Profile, read_profile


def explain(
    design: Source,
    *,
    bind: Bindings | None = None,
    sequence: str | None = None,
    profile: Profile | str | os.PathLike[str] | None = None,
    kernel_cycles: Mapping[str, float] | None = None,
    timeline: bool = True,
) -> Explanation:
    """The traffic of one runtime sequence, its predicted time, and the design's connections.

    A design that hangs, or whose transfers do not fit their fields, gets all but the time. `kernel_cycles` has the
    cycles of one call, by the kernel's name. Without `timeline`, the actors have no activities, which is quicker.
    """
    cycles = cycles_by_name(kernel_cycles)
    if profile is not None and not isinstance(profile, Profile):
        profile = read_profile(Path(profile))
    with collector_paused():
        arguments = (*contents(design), by_label(bind), sequence, profile, cycles, timeline)
        found: Explanation = call_with_mlir("explanations:read", *arguments)
    return found
