"""Turns the arguments of a Triton kernel into those of its PTX."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from triton.backends.driver import decompose_descriptor, expand_signature
from triton.runtime import _allocation
from triton.runtime import driver as drivers

from .. import _launch, _native
from .._arguments import bfloat16
from .._device import DeviceArray
from .._host import Pointer, is_tensor, storage_of
from .._launch import Value
from ..errors import ArgumentTypeError, ArgumentValueError

_FLOATS = {"fp16": "f2", "fp32": "f4", "f32": "f4", "fp64": "f8"}
# The code of tf32 among the types of a tensor map.
_TF32 = 11


class Function:
    """A kernel's PTX. It is loaded for each set of flags that it is launched under."""

    def __init__(self, name: str, ptx: bytes) -> None:
        self._name, self._ptx = name, ptx
        self._kernels: dict[tuple[str, ...], _native.Kernel] = {}

    def under(self, flags: tuple[str, ...]) -> _native.Kernel:
        if flags not in self._kernels:
            library = _native.Library(f"{self._name}.ptx", self._ptx, list(flags))
            self._kernels[flags] = library.kernel(self._name)
        return self._kernels[flags]


class Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self._signature, self._metadata = source.signature, metadata

    def __call__(
        self,
        x: int,
        y: int,
        z: int,
        stream: int,
        function: Function,
        packed_metadata: object,
        launch_metadata: object,
        enter_hook: Any,
        exit_hook: Any,
        *arguments: object,
    ) -> None:
        if enter_hook is not None:
            enter_hook(launch_metadata)
        if x * y * z > 0:
            self._launch((x, y, z), function, arguments)
        if exit_hook is not None:
            exit_hook(launch_metadata)

    def _launch(self, grid: _launch.Triple, function: Function, given: tuple[object, ...]) -> None:
        metadata = self._metadata
        scratch = self._scratch(grid[0] * grid[1] * grid[2] * metadata.num_ctas)
        maps = iter(getattr(metadata, "tensordesc_meta", None) or ())
        values = [
            _pack(str(name), ty, value)
            for (name, whole), argument in zip(self._signature.items(), given, strict=True)
            for ty, value in _flatten(whole, argument, maps)
        ]
        values += [_pointer("scratch", memory) for memory in scratch]
        # A program of several blocks is a cluster.
        ranks, is_cooperative = metadata.num_ctas, metadata.launch_cooperative_grid
        extents = (grid[0] * ranks, *grid[1:]), (32 * metadata.num_warps, 1, 1), metadata.shared
        cluster = (ranks, 1, 1) if ranks > 1 else None
        request = _launch.Request(extents, values, [], is_cooperative, True, cluster)
        _launch.run(function.under(drivers.active.flags), request)

    def _scratch(self, blocks: int) -> list[object]:
        """The global and the profile scratch, which follow the kernel's own arguments."""
        metadata, profile = self._metadata, drivers.active.allocate_default_profile_scratch
        if _allocation.has_profile_allocator():
            profile = _allocation._profile_allocator.get()
        kinds = [
            (
                _allocation._allocator.get(),
                metadata.global_scratch_size,
                metadata.global_scratch_align,
            ),
            (profile, metadata.profile_scratch_size, metadata.profile_scratch_align),
        ]
        return [
            allocate(blocks * size, align, 0) if size else None for allocate, size, align in kinds
        ]


def _flatten(ty: Any, value: Any, maps: Iterator[dict[str, Any]]) -> Iterator[tuple[str, Any]]:
    """The type and the value of each `.param` that an argument stands for."""
    if isinstance(ty, tuple):
        for inner, field in zip(ty, value, strict=True):
            yield from _flatten(inner, field, maps)
    elif ty.startswith("tensordesc"):
        layout = next(maps, None)
        fields = (
            [(value, layout), *value.shape, *value.strides]
            if layout
            else decompose_descriptor(value)
        )
        yield from zip(expand_signature([ty], layout, "map"), fields, strict=True)
    elif ty != "constexpr":
        yield ty, value


def _pack(name: str, ty: str, value: Any) -> Value:
    if ty[0] == "*":
        return _pointer(name, value)
    if ty == "map":
        return _tensor_map(name, *value)
    if ty == "bf16":
        return bfloat16(value)
    if ty in _FLOATS:
        with np.errstate(over="ignore"):
            return np.array(value, _FLOATS[ty]).tobytes()
    # Triton's own launcher casts as C does.
    size = max(int(ty[1:]) // 8, 1)
    return (int(value) & (1 << 8 * size) - 1).to_bytes(size, "little")


def _tensor_map(name: str, descriptor: Any, layout: dict[str, Any]) -> Value:
    """From `sm_90` on, a descriptor is a tensor map. Triton lists its slowest dimension first."""
    if layout["fp4_padded"] or layout.get("is_im2col"):
        raise ArgumentValueError(f"argument `{name}`: only plain, tiled descriptors are supported")
    strides = [stride * layout["elem_size"] for stride in descriptor.strides[-2::-1]]
    encoded = _native.encode_tensor_map(
        _TF32 if getattr(descriptor, "round_f32_to_tf32", False) else layout["elem_type"],
        descriptor.base.data_ptr(),
        (list(descriptor.shape)[::-1], strides, list(layout["block_size"])[::-1]),
        16 << layout["swizzle"] if layout["swizzle"] else 0,
        descriptor.padding == "nan",
    )
    return [_pointer(name, descriptor.base), *(encoded[at : at + 8] for at in range(8, 128, 8))]


def _pointer(name: str, value: Any) -> Value:
    if is_tensor(value):
        try:
            storage, address = storage_of(value), value.data_ptr()
        except ArgumentValueError as error:
            raise ArgumentValueError(f"argument `{name}`: {error}") from None
        # The strides are other arguments, so the kernel may reach all of the storage.
        start, end = storage[0], storage[0] + storage[1]
        if not start <= address <= end:
            return int(address).to_bytes(8, "little")
        return Pointer((address, end - address), storage, start, True, name)
    if isinstance(value, DeviceArray):
        return value._buffer
    if value is None or isinstance(value, int):
        return (value or 0).to_bytes(8, "little")
    if hasattr(value, "base"):
        return _pointer(name, value.base)
    if hasattr(value, "data_ptr"):
        return _pointer(name, value.data_ptr())
    raise ArgumentTypeError(f"argument `{name}`: a `{type(value).__name__}` is no tensor")
