"""Textures, surfaces and samplers. Their keywords are the keys of a case file."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._device import DeviceArray
from ._host import ForeignType, host_array, span
from .errors import ArgumentValueError

Filter = Literal["point", "linear"]
Address = Literal["clamp", "border", "wrap", "mirror"]
Reading = Literal["element", "normalized"]

_CUBE_FACES = 6


class View:
    """What a kernel names by a handle."""

    _handle: _native.Handle

    @property
    def handle(self) -> int:
        """The 64-bit value, for storing in memory. `Module.bind` lets kernels use it from there."""
        return self._handle.value()

    def __repr__(self) -> str:
        return f"<ptx2spv.{type(self).__name__} {self.handle:#x}>"


class Texture(View):
    """A read-only copy of an array, whose axes are `[layer,] [face,] [z,] [y,] x [, channel]`.

    A list of arrays gives the levels of a mipmap. A `DeviceArray` is not copied: it becomes a
    texture in linear memory, which kernels fetch from by index.
    """

    def __init__(
        self,
        array: object,
        *,
        channels: int = 1,
        layered: bool = False,
        cube: bool = False,
        filter: Filter = "point",
        mipmap_filter: Filter = "point",
        address: Address | Sequence[Address] = "clamp",
        normalized: bool = False,
        read: Reading = "element",
    ) -> None:
        if isinstance(array, DeviceArray):
            self._handle = array._buffer.texture(_channel_type(array.dtype), channels, read)
            return
        levels = [_texels(level) for level in (array if isinstance(array, list) else [array])]
        words = _sampling(filter, mipmap_filter, address, normalized)
        self._handle = _image(levels, channels, layered, cube).texture(read, words)


class Surface(View):
    """A copy of an array that kernels read and write. Its axes are those of a `Texture`."""

    def __init__(
        self,
        array: object,
        *,
        channels: int = 1,
        layered: bool = False,
        cube: bool = False,
        read: Reading = "element",
    ) -> None:
        texels = _texels(array)
        self.shape, self.dtype = texels.shape, texels.dtype
        self._image = _image([texels], channels, layered, cube)
        self._handle = self._image.surface(read)

    def numpy(self) -> NDArray[Any]:
        """A copy of what it holds now."""
        return np.frombuffer(self._image.read(), self.dtype).reshape(self.shape).copy()


class Sampler(View):
    """A way to sample, for a module in `texmode_independent`."""

    def __init__(
        self,
        *,
        filter: Filter = "point",
        mipmap_filter: Filter = "point",
        address: Address | Sequence[Address] = "clamp",
        normalized: bool = False,
    ) -> None:
        self._handle = _native.Handle.sampler(_sampling(filter, mipmap_filter, address, normalized))


def _texels(array: object) -> NDArray[Any]:
    host = host_array(array)
    _channel_type(host.dtype)
    return host.contiguous()


def _channel_type(dtype: np.dtype[Any] | ForeignType) -> str:
    kind = {"u": "u", "b": "u", "i": "s", "f": "f"}.get(getattr(dtype, "kind", ""))
    if kind is None or dtype.itemsize > 4:
        raise ArgumentValueError(f"a texel is f16, f32 or an integer of up to 32 bits, not {dtype}")
    return f"{kind}{8 * dtype.itemsize}"


def _sampling(
    filter: str, mipmap_filter: str, address: str | Sequence[str], normalized: bool
) -> tuple[str, str, list[str], bool]:
    modes = [address] if isinstance(address, str) else list(address)
    if not 1 <= len(modes) <= 3:
        raise ArgumentValueError("give one address mode, or one for each axis")
    return filter, mipmap_filter, (modes + modes[-1:] * 2)[:3], bool(normalized)


def _image(levels: list[NDArray[Any]], channels: int, layered: bool, cube: bool) -> _native.Image:
    if not levels or any(level.dtype != levels[0].dtype for level in levels):
        raise ArgumentValueError("an image needs at least one level, and all of one type")
    axes = list(levels[0].shape)
    if channels > 1 and (not axes or axes.pop() != channels):
        raise ArgumentValueError(f"the last axis must be that of the {channels} channels")
    layers = axes.pop(0) if layered and axes else None
    if cube and (not axes or axes.pop(0) != _CUBE_FACES):
        raise ArgumentValueError(f"a cube map needs an axis of {_CUBE_FACES} faces")
    texel = _channel_type(levels[0].dtype), channels
    image = _native.Image(*texel, axes[::-1], layers, cube, len(levels))
    data = np.concatenate([level.ravel() for level in levels])
    image.write(span(data))
    return image
