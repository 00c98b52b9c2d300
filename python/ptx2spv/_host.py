"""Arrays in the host's memory, whichever library they come from."""

import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native
from .errors import ArgumentTypeError, ArgumentValueError

Bytes = tuple[int, int]
"""An address and a length."""

# A kernel may read around a view, as a stencil does. It gets this much of the view's owner on each
# side, or as much as the view has, so that a small view of a huge array stays cheap.
_MARGIN = 1 << 20
_DLPACK_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_DLPACK_BOOL = 6


@dataclass(frozen=True)
class ForeignType:
    """An element type that NumPy lacks, such as `bfloat16`."""

    name: str
    itemsize: int

    def __str__(self) -> str:
        return self.name


class Pointer(NamedTuple):
    """An array as an argument. `HostArray` in `host.rs` has the same fields."""

    array: Bytes
    reach: Bytes
    owner: int
    is_writable: bool
    name: str


class HostArray(NamedTuple):
    """A view, never a copy. Elements of a foreign type appear as unsigned integers."""

    elements: NDArray[Any]
    dtype: np.dtype[Any] | ForeignType
    owner: Bytes | None = None

    def contiguous(self) -> NDArray[Any]:
        """The elements in C's order, copied if need be."""
        array = self.elements
        return np.require(array, array.dtype.newbyteorder("="), "C")

    def pointer(self, name: str, is_checked: bool) -> Pointer:
        array, flags = self.elements, self.elements.flags
        if not (flags.c_contiguous or flags.f_contiguous):
            raise ArgumentValueError(
                f"no pointer describes an array of shape {array.shape} and strides {array.strides};"
                " make it contiguous"
            )
        if not array.dtype.isnative:
            raise ArgumentValueError(f"the bytes of {array.dtype} are not in the device's order")
        own = span(array)
        owner = None if is_checked else self.owner or _numpy_owner(array)
        if owner is None:
            return Pointer(own, own, own[0], flags.writeable, name)
        start, size = own
        first = max(owner[0], start - max(_MARGIN, size))
        end = min(owner[0] + owner[1], start + size + max(_MARGIN, size))
        first, end = min(first, start), max(end, start + size)
        return Pointer(own, (first, end - first), owner[0], flags.writeable, name)


def span(array: NDArray[Any]) -> Bytes:
    """The memory of a contiguous array."""
    return array.ctypes.data, array.nbytes


def _numpy_owner(array: NDArray[Any]) -> Bytes | None:
    owner = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    is_whole = owner.flags.forc and not owner.dtype.hasobject
    return span(owner) if owner is not array and is_whole else None


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def storage_of(tensor: Any) -> Bytes:
    """All the memory that a torch tensor is a view of."""
    if not tensor.is_cpu:
        raise ArgumentValueError(f"the tensor is on `{tensor.device}`, not on the CPU")
    if tensor.is_sparse or tensor.is_conj() or tensor.is_neg():
        raise ArgumentValueError("the tensor's memory does not hold its values as they are")
    storage = tensor.untyped_storage()
    return storage.data_ptr(), storage.nbytes()


def host_array(value: Any) -> HostArray:
    if isinstance(value, np.ndarray):
        array = value
    elif is_tensor(value):
        owner = storage_of(value)
        dtype = _named_type(str(value.dtype).removeprefix("torch."), value.element_size())
        memory = _Memory(value, value.data_ptr(), dtype, value.shape, value.stride(), True)
        return HostArray(np.asarray(memory), dtype, owner)
    else:
        try:
            array = np.asarray(memoryview(value))
        except (TypeError, ValueError, BufferError):
            return _from_dlpack(value)
    if array.dtype.hasobject:
        raise ArgumentTypeError("a kernel cannot use an array of Python objects")
    return HostArray(array, array.dtype)


def _from_dlpack(value: Any) -> HostArray:
    if not hasattr(value, "__dlpack__"):
        raise ArgumentTypeError(f"a `{type(value).__name__}` is no array")
    try:
        capsule = value.__dlpack__(max_version=(1, 0))
    except TypeError:
        capsule = value.__dlpack__()
    address, code, bits, shape, strides, is_writable = _native.read_dlpack(capsule)
    name = "bool" if code == _DLPACK_BOOL else f"{_DLPACK_KINDS.get(code, 'bits')}{bits}"
    dtype = _named_type(name, bits // 8)
    memory = _Memory(capsule, address, dtype, shape, strides, is_writable)
    return HostArray(np.asarray(memory), dtype)


def _named_type(name: str, itemsize: int) -> np.dtype[Any] | ForeignType:
    return np.dtype(name) if hasattr(np, name) or name == "bool" else ForeignType(name, itemsize)


def stored_as(dtype: np.dtype[Any] | ForeignType) -> np.dtype[Any]:
    return np.dtype(f"u{dtype.itemsize}") if isinstance(dtype, ForeignType) else dtype


class _Memory:
    """Shows another library's memory to NumPy, and keeps it alive. Strides count elements."""

    def __init__(
        self,
        keeper: object,
        address: int,
        dtype: np.dtype[Any] | ForeignType,
        shape: list[int],
        strides: list[int] | None,
        is_writable: bool,
    ) -> None:
        self.keeper = keeper
        self.__array_interface__ = {
            "version": 3,
            # An empty array may have no address, which NumPy does not allow.
            "data": (address or 1, not is_writable),
            "typestr": stored_as(dtype).str,
            "shape": tuple(shape),
            "strides": tuple(step * dtype.itemsize for step in strides) if strides else None,
        }
