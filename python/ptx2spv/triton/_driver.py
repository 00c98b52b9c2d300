"""The driver that Triton talks to, and the changes to its compiler that go with it."""

import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from triton import knobs
from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase
from triton.backends.nvidia import compiler
from triton.backends.nvidia import driver as nvidia
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime import driver as drivers
from triton.runtime.autotuner import Autotuner

from .. import _native
from .._device import DeviceArray, to_device
from .._module import flags
from ..errors import Error
from ._launcher import Function, Launcher

# Triton keeps a process's kernels by device number, so each architecture gets one that no GPU has.
_FIRST_DEVICE = 1000
# What NVIDIA's GPUs allow a block, so that a kernel which is too large for one fails here too.
_SHARED_KB = {70: 96, 75: 64, 80: 163, 87: 163, 90: 227, 100: 227, 103: 227, 110: 227}
_USUAL_SHARED_KB = 99
MULTIPROCESSORS = 16


class Event:
    """Launches end before they return, so the host's clock times them."""

    def __init__(self, **_: object) -> None:
        self._time = 0.0

    def record(self, *_: object) -> None:
        self._time = time.perf_counter()

    def synchronize(self) -> None:
        pass

    def elapsed_time(self, end: "Event") -> float:
        return 1000 * (end._time - self._time)


class Driver(DriverBase):  # type: ignore[misc]
    """It is its own `utils`, and its own stand-in for `torch.cuda` in benchmarks."""

    launcher_cls = Launcher
    Event = Event

    def __init__(self, arch: int, words: tuple[str, ...], autotune: str) -> None:
        self.arch, self.flags, self.autotune, self.utils = arch, words, autotune, self

    @classmethod
    def is_active(cls) -> bool:
        return active() is not None

    def map_python_to_cpp_type(self, ty: str) -> Any:
        return nvidia.ty_to_cpp(ty)

    def get_current_target(self) -> Any:
        return GPUTarget("cuda", self.arch, 32)

    def get_current_device(self) -> int:
        return _FIRST_DEVICE + self.arch

    def set_current_device(self, device: object) -> None:
        pass

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return divmod(self.arch, 10)

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cpu")

    def get_device_properties(self, device: object = None) -> dict[str, int]:
        return {
            "max_shared_mem": _SHARED_KB.get(self.arch, _USUAL_SHARED_KB) << 10,
            "max_num_regs": 1 << 16,
            "multiprocessor_count": MULTIPROCESSORS,
            "warpSize": 32,
        }

    def load_binary(
        self, name: str, ptx: bytes, shared: int, device: object
    ) -> tuple[Function, Function, int, int, int]:
        """Gives a module, a function, its registers, its spills and its most threads."""
        function = Function(name, ptx)
        return function, function, 32, 0, 1024

    def unload_module(self, module: object) -> None:
        pass

    def set_printf_fifo_size(self, size: int) -> None:
        pass

    def allocate_default_profile_scratch(self, size: int, *_: object) -> DeviceArray:
        return to_device(np.zeros(size, np.uint8))

    def get_benchmarker(self) -> Callable[..., list[float]]:
        return _time_once

    def get_device_interface(self) -> "Driver":
        return self

    def synchronize(self, *_: object) -> None:
        pass

    def get_empty_cache_for_benchmark(self) -> None:
        pass

    def clear_cache(self, cache: object) -> None:
        pass


def _time_once(call: Callable[[], object], *, quantiles: list[float], **_: object) -> list[float]:
    """Times here say nothing of a GPU's, so a configuration is only run."""
    start = time.perf_counter()
    call()
    return [1000 * (time.perf_counter() - start)] * len(quantiles)


def active() -> Driver | None:
    # Asking for `drivers.active` would make Triton look for a GPU.
    return drivers._active if isinstance(drivers._active, Driver) else None


def install(arch: int, check: bool | str | None, math: str | None, autotune: str) -> None:
    if knobs.runtime.interpret:
        raise Error("TRITON_INTERPRET is set, so Triton would compile nothing; unset it")
    words = flags(check=check, math=math)
    _native.check_flags(list(words))
    _patch_triton()
    drivers.set_active(Driver(arch, words, autotune))


def while_active(owner: object, name: str, replacement: Callable[..., Any]) -> None:
    """Replaces a function for as long as our driver is Triton's."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def chosen(*arguments: object, **keywords: object) -> Any:
        return (replacement if active() else original)(*arguments, **keywords)

    setattr(owner, name, chosen)


@functools.cache
def _patch_triton() -> None:
    prune = Autotuner.prune_configs

    def prune_to_first(tuner: Any, keywords: dict[str, Any]) -> Any:
        configurations = prune(tuner, keywords)
        if drivers.active.autotune == "all":
            return configurations
        fitting = (one for one in configurations[:-1] if _fits(tuner, one, keywords))
        return [next(fitting, configurations[-1])]

    backend = compiler.CUDABackend
    # The hash is a part of each key in Triton's cache. Ours names no `ptxas`, so no run on a GPU
    # finds our entries, which have PTX in the place of a cubin.
    while_active(backend, "hash", lambda self: f"ptx2spv-{self.target.arch}")
    while_active(backend, "make_cubin", lambda self, ptx, *_: ptx.encode())
    while_active(compiler, "get_ptx_version_from_options", _ptx_version)
    while_active(nvidia.CudaDriver, "is_active", lambda: True)
    nvidia.CudaDriver.is_active = staticmethod(nvidia.CudaDriver.is_active)
    while_active(Autotuner, "prune_configs", prune_to_first)


def _ptx_version(options: Any, arch: int) -> Any:
    """The versions that Triton's own `ptxas` would have it write."""
    return options.ptx_version or (88 if arch < 90 else 90)


def _fits(tuner: Any, configuration: Any, keywords: dict[str, Any]) -> bool:
    """Whether autotuning on a GPU would keep a configuration. It is compiled, but not run."""
    # A hook may be needed to compile it, and must not run for one that is not taken.
    if configuration.pre_hook or keywords.get("warmup", True):
        return True
    try:
        options = keywords | configuration.all_kwargs() | {"warmup": True}
        kernel = tuner.fn.run(*tuner.nargs.values(), **options)
    except CompileTimeAssertionFailure:
        return False
    return bool(kernel.metadata.shared <= drivers.active.get_device_properties()["max_shared_mem"])
