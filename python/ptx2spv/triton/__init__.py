"""Runs what Triton's compiler writes, with no GPU and no `ptxas`."""

import importlib.util
from typing import Literal

from ..errors import ArgumentValueError, Error, warn

__all__ = ["TESTED_VERSIONS", "activate"]

TESTED_VERSIONS = ("3.9",)


def activate(
    arch: int | str = 80,
    *,
    check: bool | str | None = None,
    math: Literal["exact", "fast"] | None = None,
    autotune: Literal["first", "all"] = "first",
    stand_in_for_cuda: bool = False,
) -> None:
    """Makes `kernel[grid](...)` compile for `arch`, and run on CPU tensors or device arrays.

    An autotuned kernel runs its first configuration alone, unless `autotune` is `"all"`. With
    `stand_in_for_cuda`, torch says that it has a GPU, and makes CPU tensors where it is asked for
    CUDA ones.
    """
    number = str(arch).removeprefix("sm_").removesuffix("a")
    if not number.isdecimal():
        raise ArgumentValueError(f"write the architecture like 80, not {arch!r}")
    if autotune not in ("first", "all"):
        raise ArgumentValueError(f'`autotune` is "first" or "all", not {autotune!r}')
    try:
        triton = importlib.import_module("triton")
    except ImportError as error:
        raise Error("Triton is not installed; `pip install triton` adds it") from error
    tested = f"ptx2spv was tested with Triton {' and '.join(TESTED_VERSIONS)}"
    try:
        from . import _driver

        _driver.install(int(number), check, math, autotune)
    except (ImportError, AttributeError) as error:
        raise Error(f"Triton {triton.__version__} does not fit ({error}); {tested}") from error
    if ".".join(triton.__version__.split(".")[:2]) not in TESTED_VERSIONS:
        warn(f"this is Triton {triton.__version__}, but {tested}")
    if stand_in_for_cuda and importlib.util.find_spec("torch"):
        from . import _torch

        _torch.stand_in_for_cuda()
