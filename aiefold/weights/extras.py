"""The optional packages that some sources need."""

from importlib import import_module

from aiefold.errors import AiefoldError


def require_extra(extra: str, package: str, purpose: str) -> None:
    try:
        import_module(package)
    except ImportError as error:
        raise AiefoldError(
            f"{purpose} needs the {package} package ({error}); run: pip install 'aiefold[{extra}]'"
        ) from None
