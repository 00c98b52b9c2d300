"""Compares arrays with golden files."""

import hashlib
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._device import DeviceArray
from ._host import ForeignType, host_array
from ._images import Surface


class Golden:
    """The golden files of one test. Each call compares one array, as `ptx2spv test` would."""

    def __init__(self, folder: Path, test: str, blesses: bool) -> None:
        self._folder, self._test, self._blesses = folder, test, blesses
        self._calls = 0

    def __call__(
        self,
        array: object,
        name: str | None = None,
        *,
        ulp: float | None = None,
        atol: float | None = None,
        rtol: float | None = None,
    ) -> None:
        """Without a tolerance, the bits must be the same; any NaN matches any other."""
        __tracebackhide__ = True
        self._calls += 1
        label = name or (str(self._calls) if self._calls > 1 else None)
        path = self._folder / f"{_stem('.'.join(filter(None, [self._test, label])))}.npy"
        got, type_name = _elements(array)
        difference = _difference(path, got, type_name, [ulp, atol, rtol])
        if difference and self._blesses:
            _save(path, got)
        elif difference:
            raise AssertionError(f"{path}: {difference}\n`--ptx2spv-bless` records this result")


def _stem(name: str) -> str:
    """A test's parameters may have any characters, and must not share a file for lack of them."""
    plain = re.sub(r"[^A-Za-z0-9_.\[\]-]", "_", name)[:150]
    return plain if plain == name else f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def _elements(array: object) -> tuple[NDArray[Any], str]:
    """What is stored, and the type that it is compared as."""
    if isinstance(array, DeviceArray) and str(array.dtype) == "bfloat16":
        return array.view(np.uint16).numpy().reshape(array.shape), "bfloat16"
    host = host_array(array.numpy() if isinstance(array, DeviceArray | Surface) else array)
    elements = host.contiguous()
    if elements.dtype.kind == "c":
        elements = np.stack([elements.real, elements.imag], axis=-1)
    is_bf16 = isinstance(host.dtype, ForeignType) and host.dtype.name == "bfloat16"
    return elements, "bfloat16" if is_bf16 else elements.dtype.name


def _difference(
    path: Path, got: NDArray[Any], type_name: str, tolerance: list[float | None]
) -> str | None:
    try:
        wanted = host_array(np.load(path)).contiguous()
    except FileNotFoundError:
        return "there is no such golden file"
    except (OSError, ValueError, EOFError) as error:
        return f"cannot read it: {error}"
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
        return f"got {got.dtype} of shape {got.shape}, wanted {wanted.dtype} of {wanted.shape}"
    return _native.compare(path.stem, type_name, [got.tobytes(), wanted.tobytes()], tolerance)


def _save(path: Path, array: NDArray[Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        np.save(draft, array)
        draft.replace(path)
