"""Python functions that stand in for a design's external kernels."""

from aiefold.runtime.kernels.choosing import choose_models, load_kernels
from aiefold.runtime.kernels.products import matmul
from aiefold.runtime.kernels.stock import Model

__all__ = ["Model", "choose_models", "load_kernels", "matmul"]
