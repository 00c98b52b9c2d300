"""Runs NVIDIA's PTX on any Vulkan device, or on a CPU in CI.

    ptx2spv.launch(ptx, "saxpy", grid, block, n, 2.0, x, y)

See `load` for more than one launch, and `ptx2spv.triton` for Triton's kernels.
"""

import importlib
from typing import TYPE_CHECKING

from .errors import (
    ArgumentTypeError,
    ArgumentValueError,
    DeviceError,
    Error,
    KernelError,
    KernelTimeout,
    NotFoundError,
    PtxWarning,
    TranslationError,
)

__all__ = [
    "ArgumentTypeError",
    "ArgumentValueError",
    "DeviceArray",
    "DeviceError",
    "Error",
    "Kernel",
    "KernelError",
    "KernelTimeout",
    "Module",
    "NotFoundError",
    "Parameter",
    "PtxWarning",
    "Sampler",
    "Shader",
    "Surface",
    "Texture",
    "TranslationError",
    "device_name",
    "launch",
    "load",
    "to_device",
    "translate",
    "triton",
]

if TYPE_CHECKING:
    from . import triton
    from ._arguments import Parameter
    from ._device import DeviceArray, to_device
    from ._images import Sampler, Surface, Texture
    from ._module import Kernel, Module, Shader, launch, load, translate
    from ._native import device_name

    __version__: str
else:
    # The command and the pytest plugin import this package too, and should not wait for NumPy.
    def __getattr__(name):
        if name == "triton":
            return importlib.import_module(".triton", __name__)
        if name not in __dir__():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        parts = ["._native", "._arguments", "._device", "._images", "._module"]
        loaded = (importlib.import_module(part, __name__) for part in parts)
        globals()[name] = next(getattr(part, name) for part in loaded if hasattr(part, name))
        return globals()[name]

    def __dir__():
        return [*__all__, "__version__"]
