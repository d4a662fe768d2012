"""`pytest --aiefold-iron` runs a suite's IRON launches on the simulator. Without that option this does nothing."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("aiefold", "IRON without an NPU")
    group.addoption("--aiefold-iron", action="store_true", help="check each IRON design, and simulate its launches")
    group.addoption("--aiefold-device", default="npu2", help="the NPU that IRON finds: npu1, or npu2 by default")
    group.addoption("--aiefold-optimize", action="store_true", help="apply --aiefold-optimize to each design")
    group.addoption("--aiefold-strict", action="store_true", help="fail at a warning, and where the check is undecided")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may ask for the device as it is imported."""
    given = early_config.known_args_namespace
    if given.aiefold_iron:
        from aiefold import AiefoldError, simulate_iron

        try:
            simulation = simulate_iron(
                device=given.aiefold_device, optimize=given.aiefold_optimize, strict=given.aiefold_strict
            )
        except AiefoldError as error:
            raise pytest.UsageError(error.message) from None
        early_config.add_cleanup(simulation.close)


def pytest_report_header(config: pytest.Config) -> list[str]:
    is_on = config.getoption("aiefold_iron")
    return [f"aiefold: IRON's launches are simulated, on {config.getoption('aiefold_device')}"] * is_on
