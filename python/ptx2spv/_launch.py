"""Hands a launch to the native half."""

import os
import threading
from typing import NamedTuple, TypeAlias

from . import _native
from ._host import Pointer

Triple = tuple[int, int, int]
Value: TypeAlias = "bytes | int | Pointer | _native.Buffer | _native.Handle | list[Value]"
"""One argument. An `int` is so many bytes of shared memory, and a list is a struct."""


class Request(NamedTuple):
    """`Request` in `launch.rs` has the same fields."""

    extents: tuple[Triple, Triple, int]
    arguments: list[Value]
    handles: list[tuple[str | None, _native.Handle]]
    is_cooperative: bool
    may_follow_host: bool
    cluster: Triple | None = None


# Host arrays are copied there and back, so two launches at once could lose each other's writes.
_copying = threading.Lock()


def _forget_other_threads() -> None:
    global _copying
    _copying = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)


def run(kernel: _native.Kernel, request: Request) -> None:
    """The caller keeps the arrays of the request's pointers alive."""
    if _has_pointer(request.arguments):
        with _copying:
            kernel.launch(request)
    else:
        kernel.launch(request)


def _has_pointer(values: list[Value]) -> bool:
    for value in values:
        if type(value) is Pointer or (type(value) is list and _has_pointer(value)):
            return True
    return False
