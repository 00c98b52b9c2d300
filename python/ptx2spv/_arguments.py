"""Turns Python's values into a kernel's arguments."""

import numbers
import operator
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ._device import DeviceArray
from ._host import HostArray, host_array
from ._images import View
from ._launch import Value
from .errors import ArgumentTypeError, ArgumentValueError

_FLOATS = {2: struct.Struct("<e"), 4: struct.Struct("<f"), 8: struct.Struct("<d")}


class Parameter(NamedTuple):
    """One `.param` of a kernel."""

    name: str
    type: str
    """Its type in the PTX, or that of its elements: `u32`, `b8`."""
    size: int
    points_to: str | None
    """The state space of its `.ptr` attribute."""
    declared: str | None
    """Its type in the kernel's C++ name, in PTX's words."""

    def __str__(self) -> str:
        return f"{self.name}: {self.type}" + (f"[{self.size} bytes]" if self.is_struct else "")

    @property
    def is_struct(self) -> bool:
        return not self.type.endswith((str(8 * self.size), "ref"))


class Slot:
    """What one parameter accepts.

    Compilers declare a signed integer as `u32`, and some a float as `b32`. So unless the C++ name
    says more, a number may have any meaning that those types can stand for.
    """

    def __init__(self, parameter: Parameter, pointer_bytes: int) -> None:
        self.parameter, self.size = parameter, parameter.size
        self.takes_pointer = parameter.size == pointer_bytes
        bits = str(8 * parameter.size)
        is_declared = (parameter.declared or "").endswith(bits)
        ty = parameter.declared if parameter.declared and is_declared else parameter.type
        self.kind = "struct" if parameter.is_struct and not is_declared else ty.removesuffix(bits)
        half = 1 << max(8 * parameter.size - 1, 0)
        is_unsigned = self.kind == "u" and is_declared
        self.range = range(0 if is_unsigned else -half, half if self.kind == "s" else 2 * half)
        self.type = ty

    def number(self, value: Any) -> Value:
        is_integer = isinstance(value, int | np.integer | np.bool_)
        if self.parameter.points_to == "shared" and is_integer and 0 <= value < 1 << 32:
            return int(value)
        if is_integer and self.kind in ("u", "s", "b"):
            if int(value) not in self.range:
                raise ArgumentValueError(f"{value} does not fit in {self.type}")
            return int(value).to_bytes(self.size, "little", signed=bool(value < 0))
        is_typed = isinstance(value, np.generic) and value.itemsize == self.size
        if is_typed and self.kind in ("b", "struct"):
            return bytes(value.tobytes())
        if self.kind == "bf":
            return bfloat16(float(value))
        if self.kind == "f" or (self.kind == "b" and self.size >= 4):
            try:
                return _FLOATS[self.size].pack(value)
            except (OverflowError, struct.error):
                raise ArgumentValueError(f"{value} does not fit in {self.type}") from None
        wanted = "an integer" if self.kind in ("u", "s") else f"a typed value of {self.size} bytes"
        raise ArgumentTypeError(f"it takes {wanted}, not {value!r}")


class Packer:
    """Packs the arguments of one launch, and keeps their arrays alive."""

    def __init__(self, is_checked: bool) -> None:
        self.is_checked = is_checked
        self.arrays: list[HostArray] = []

    def pack(self, kernel: str, slots: list[Slot], values: Sequence[object]) -> list[Value]:
        if len(values) != len(slots):
            raise ArgumentTypeError(
                f"kernel `{kernel}`: it takes {len(slots)} arguments, but the launch has {len(values)}"
            )
        packed: list[Value] = []
        try:
            for slot, value in zip(slots, values):
                packed.append(self._argument(slot, value))
        except (ArgumentTypeError, ArgumentValueError) as error:
            place = f"argument {len(packed) + 1}, for `{slots[len(packed)].parameter.name}`"
            raise type(error)(f"kernel `{kernel}`: {place}: {error}") from None
        return packed

    def _argument(self, slot: Slot, value: object) -> Value:
        name = slot.parameter.name
        if isinstance(value, int | float | np.bool_ | numbers.Real):
            return slot.number(value)
        if isinstance(value, View | tuple | np.generic):
            return self._field(name, value)
        if isinstance(value, DeviceArray):
            if slot.takes_pointer and slot.kind != "f":
                return value._buffer
        elif value is None:
            if slot.takes_pointer:
                return bytes(slot.size)
        else:
            array = host_array(value)
            is_record = array.elements.dtype.names is not None or isinstance(
                value, bytes | bytearray
            )
            if (
                slot.takes_pointer
                and slot.kind != "f"
                and not (slot.kind == "struct" and is_record)
            ):
                return self._pointer(name, array)
            if is_record:
                return array.contiguous().tobytes()
        raise ArgumentTypeError(f"it takes no pointer, but a value of {slot.size} bytes")

    def _field(self, name: str, value: object) -> Value:
        """A value that says its own size."""
        if isinstance(value, tuple):
            return [self._field(name, field) for field in value]
        if isinstance(value, np.generic):
            return value.tobytes()
        if isinstance(value, View):
            return value._handle
        if isinstance(value, DeviceArray):
            return value._buffer
        if isinstance(value, int | float):
            raise ArgumentTypeError(f"a field needs a type: write {value!r} as a NumPy scalar")
        return self._pointer(name, host_array(value))

    def _pointer(self, name: str, array: HostArray) -> Value:
        self.arrays.append(array)
        return array.pointer(name, self.is_checked)


def bfloat16(value: float) -> bytes:
    """The nearest bf16, ties to even."""
    with np.errstate(over="ignore"):
        single = np.float32(value)
    bits = int(single.view(np.uint32))
    if np.isnan(single):
        return b"\xff\x7f"
    # Where the first rounding made a tie, the exact value breaks it.
    lost = abs(value) - abs(float(single))
    tips_up = lost > 0 or (not lost < 0 and bits >> 16 & 1 == 1)
    return ((bits + 0x7FFF + tips_up) >> 16).to_bytes(2, "little")


def count(what: str, value: Any) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise ArgumentTypeError(f"{what} takes whole numbers, not {value!r}") from None
    if not 0 <= number < 1 << 32:
        raise ArgumentValueError(f"{what} cannot be {number}")
    return number


def extent(what: str, value: Any) -> tuple[int, int, int]:
    """A grid or a block, from one number or up to three."""
    sides = [count(what, side) for side in (value if isinstance(value, tuple | list) else [value])]
    if not 1 <= len(sides) <= 3:
        raise ArgumentValueError(f"{what} has one to three axes, not {len(sides)}")
    x, y, z = [*sides, 1, 1][:3]
    return x, y, z
