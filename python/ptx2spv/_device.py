"""Arrays that stay on the device between launches."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._host import ForeignType, host_array, span, stored_as
from .errors import ArgumentValueError


class DeviceArray:
    """Elements on the device, in C's order. `to_device` makes one."""

    def __init__(
        self, buffer: _native.Buffer, shape: tuple[int, ...], dtype: np.dtype[Any] | ForeignType
    ) -> None:
        self._buffer, self.shape, self.dtype = buffer, shape, dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def numpy(self) -> NDArray[Any]:
        """A copy on the host. bf16 becomes f32; other types that NumPy lacks give their bits."""
        copy = np.empty(self.shape, stored_as(self.dtype))
        self._buffer.read(span(copy))
        if isinstance(self.dtype, ForeignType) and self.dtype.name == "bfloat16":
            return np.asarray(copy.astype(np.uint32) << np.uint32(16)).view(np.float32)
        return copy

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentValueError("a device array reaches the host only as a copy")
        return np.asarray(self.numpy(), dtype)

    def write(self, array: object) -> None:
        """Replaces the contents with the bytes of an array, which must have as many."""
        elements = host_array(array).contiguous()
        if elements.nbytes != self.nbytes:
            raise ArgumentValueError(f"it has {self.nbytes} bytes, not {elements.nbytes}")
        self._buffer.write(span(elements))

    def view(self, dtype: DTypeLike) -> "DeviceArray":
        """The same memory, as one row of elements of another type."""
        element = np.dtype(dtype)
        if element.hasobject or not element.itemsize or self.nbytes % element.itemsize:
            raise ArgumentValueError(f"{self.nbytes} bytes are no whole number of {element}")
        return DeviceArray(self._buffer, (self.nbytes // element.itemsize,), element)

    def __len__(self) -> int:
        return self.shape[0] if self.shape else 1

    def __getitem__(self, rows: slice) -> "DeviceArray":
        """A view of some neighbouring rows."""
        taken = range(len(self))[rows]
        if not isinstance(taken, range) or taken.step != 1:
            raise ArgumentValueError("only a slice without a step has a pointer; use `numpy()`")
        row = math.prod(self.shape[1:]) * self.dtype.itemsize
        part = self._buffer.part(taken.start * row, len(taken) * row)
        return DeviceArray(part, (len(taken), *self.shape[1:]), self.dtype)

    # Triton, and the code that launches its kernels, ask for these under torch's names.

    def data_ptr(self) -> int:
        """The address by which kernels reach it, for storing in memory."""
        return self._buffer.address()

    def numel(self) -> int:
        return self.size

    def element_size(self) -> int:
        return self.dtype.itemsize

    def stride(self, axis: int | None = None) -> Any:
        strides = tuple(math.prod(self.shape[at + 1 :]) for at in range(len(self.shape)))
        return strides if axis is None else strides[axis]

    def __repr__(self) -> str:
        return f"<ptx2spv.DeviceArray of {self.dtype}, shape {self.shape}>"


def to_device(array: object) -> DeviceArray:
    """Copies an array of any layout to the device."""
    host = host_array(array.numpy() if isinstance(array, DeviceArray) else array)
    elements = host.contiguous()
    dtype = host.dtype if isinstance(host.dtype, ForeignType) else elements.dtype
    on_device = DeviceArray(_native.Buffer(elements.nbytes), elements.shape, dtype)
    on_device.write(elements)
    return on_device
