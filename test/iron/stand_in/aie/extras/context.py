from contextlib import nullcontext
from types import SimpleNamespace

from aie.ir import Module


def mlir_mod_ctx(src=None):
    return nullcontext(SimpleNamespace(module=Module(src)))
