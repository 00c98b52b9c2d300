"""Modules, their kernels, and the ways to launch and translate them."""

import functools
import json
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from . import _launch, _native
from ._arguments import Packer, Parameter, Slot, count, extent
from ._device import DeviceArray
from ._images import View
from .errors import ArgumentTypeError, TranslationError

Source = str | bytes | bytearray | memoryview | os.PathLike[str]
Extent = int | Sequence[int]
Math = Literal["exact", "fast"]


class Module:
    """PTX whose variables keep their values from one launch to the next. `load` makes one."""

    def __init__(self, name: str, contents: bytes, flags: Sequence[str]) -> None:
        self._name, self._library = name, _native.Library(name, contents, list(flags))
        self._kernels: dict[str, Kernel] = {}
        self._handles: list[tuple[str | None, _native.Handle]] = []

    @property
    def kernels(self) -> list[str]:
        """Their names, as the PTX has them."""
        return self._library.kernels()

    @property
    def variables(self) -> dict[str, DeviceArray]:
        """The bytes of each `.global` and `.const` variable."""
        return {
            name: DeviceArray(self._library.variable(name), (size,), np.dtype(np.uint8))
            for name, size in self._library.variables()
        }

    def bind(self, *stored: View, **references: View) -> None:
        """Binds `.texref`, `.surfref` and `.samplerref` variables by name, and lets kernels use the
        `stored` views, whose handles they load from memory. It replaces what was bound before."""
        named = [(None, view) for view in stored] + list(references.items())
        self._handles[:] = [(name, view._handle) for name, view in named]

    def __getitem__(self, name: str) -> "Kernel":
        """A kernel, by its name in the PTX or in C++."""
        if name not in self._kernels:
            self._kernels[name] = Kernel(self._library.kernel(name), self._handles)
        return self._kernels[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.kernels)

    def __repr__(self) -> str:
        kernels = self.kernels
        more = f" and {len(kernels) - 5} more" if len(kernels) > 5 else ""
        return f"<ptx2spv.Module {self._name}, with {', '.join(kernels[:5]) or 'no kernel'}{more}>"


class Kernel:
    """`kernel[grid, block](*arguments)` runs it, and `kernel[grid, block, shared]` gives it so many
    bytes of dynamic shared memory."""

    def __init__(
        self, native: _native.Kernel, handles: list[tuple[str | None, _native.Handle]]
    ) -> None:
        self._native, self._handles, self.name = native, handles, native.name
        self.parameters = [Parameter(*fields) for fields in native.parameters()]
        self._slots = [Slot(parameter, native.pointer_bytes()) for parameter in self.parameters]
        self._is_checked = native.is_checked()

    def __getitem__(
        self, launch: tuple[Extent, Extent] | tuple[Extent, Extent, int]
    ) -> Callable[..., None]:
        if not isinstance(launch, tuple) or len(launch) not in (2, 3):
            raise ArgumentTypeError("write `kernel[grid, block]` or `kernel[grid, block, shared]`")
        shared = launch[2] if len(launch) == 3 else 0
        return functools.partial(self.launch, launch[0], launch[1], shared=shared)

    def __call__(self, *arguments: object) -> None:
        raise ArgumentTypeError("give the grid and the block first: `kernel[grid, block](...)`")

    def launch(
        self,
        grid: Extent,
        block: Extent,
        *arguments: object,
        shared: int = 0,
        cooperative: bool = False,
        cluster: Extent | None = None,
    ) -> None:
        """Runs the kernel, and waits for it. The grid of a `cooperative` launch can synchronize."""
        extents = extent("the grid", grid), extent("the block", block), count("`shared`", shared)
        packer = Packer(self._is_checked)
        values = packer.pack(self.name, self._slots, arguments)
        blocks = None if cluster is None else extent("the cluster", cluster)
        request = _launch.Request(extents, values, self._handles, cooperative, False, blocks)
        _launch.run(self._native, request)

    def __repr__(self) -> str:
        plain = f"{self.name}({', '.join(map(str, self.parameters))})"
        return f"<ptx2spv.Kernel {self._native.demangled() or plain}>"


@dataclass(frozen=True)
class Shader:
    """A kernel as SPIR-V, and the manifest that says how to load it."""

    spirv: bytes = field(repr=False)
    manifest: dict[str, Any]

    def __repr__(self) -> str:
        return f"<ptx2spv.Shader {self.manifest['kernel']}, {len(self.spirv)} bytes>"


def _read(source: Source) -> tuple[str, bytes]:
    if isinstance(source, os.PathLike):
        try:
            return os.fspath(source), Path(source).read_bytes()
        except OSError as error:
            cause = f"{os.fspath(source)}: error: cannot read it: {error.strerror}"
            raise TranslationError(cause) from error
    if isinstance(source, str):
        if "\n" not in source and os.path.isfile(source):
            raise ArgumentTypeError(f"a string is PTX text; for the file, give Path({source!r})")
        return "<ptx>", source.encode(errors="replace")
    if isinstance(source, bytes | bytearray | memoryview):
        return "<ptx>", bytes(source)
    raise ArgumentTypeError(f"a source is text, bytes or a Path, not a `{type(source).__name__}`")


def flags(**given: object) -> tuple[str, ...]:
    """The command line's words for keywords. What is `None` is left to the environment."""
    return tuple(
        f"--{name.replace('_', '-')}={str(value).lower() if isinstance(value, bool) else value}"
        for name, value in given.items()
        if value is not None
    )


def load(
    source: Source,
    math: Math | None = None,
    check: bool | str | None = None,
    *,
    timeout: float | None = None,
    arch: int | str | None = None,
) -> Module:
    """Loads PTX text, the bytes of any file that holds PTX, or a Path to one.

    The keywords are the command line's flags. Unless they or their environment variables say
    otherwise, math is exact and nothing is checked.
    """
    return Module(*_read(source), flags(math=math, check=check, timeout=timeout, arch=arch))


_recent = functools.lru_cache(maxsize=16)(Module)


def launch(
    source: Source,
    kernel: str,
    grid: Extent,
    block: Extent,
    *arguments: object,
    shared: int = 0,
    cooperative: bool = False,
    math: Math | None = None,
    check: bool | str | None = None,
    timeout: float | None = None,
) -> None:
    """Loads a source, and runs one of its kernels. Its variables start afresh each time."""
    inputs = *_read(source), flags(math=math, check=check, timeout=timeout)
    found = _recent(*inputs)[kernel]
    if found._native.has_variables():
        found = Module(*inputs)[kernel]
    found.launch(grid, block, *arguments, shared=shared, cooperative=cooperative)


def translate(
    source: Source,
    kernel: str,
    *,
    block: Extent | None = None,
    shared: int | None = None,
    target: str | os.PathLike[str] | None = None,
    memory: Literal["descriptor", "address"] | None = None,
    math: Math | None = None,
    check: bool | None = None,
    arch: int | str | None = None,
) -> Shader:
    """Translates a kernel as `ptx2spv translate` does. It needs no device."""
    words = flags(target=target, memory=memory, math=math, check=check, arch=arch)
    spirv, manifest = Module(*_read(source), words)[kernel]._native.translate(
        None if block is None else extent("the block", block),
        None if shared is None else count("`shared`", shared),
    )
    return Shader(spirv, json.loads(manifest))
