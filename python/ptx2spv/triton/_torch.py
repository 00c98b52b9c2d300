"""Lets code that was written for torch's `cuda` device run on CPU tensors."""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from triton.runtime import driver as drivers

from .. import _native
from ._driver import MULTIPROCESSORS, active, while_active


def _is_cuda(value: object) -> bool:
    return isinstance(value, str | torch.device) and str(value).partition(":")[0] == "cuda"


class _OnCpu(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """A move between the two devices makes a copy, as a real one would. No tensor knows which it
    is meant to be on, so `cpu()` always makes one."""

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        arguments: tuple[Any, ...] = (),
        keywords: dict[str, Any] | None = None,
    ) -> Any:
        keywords = keywords or {}
        if not active():
            return function(*arguments, **keywords)
        if function in (torch.Tensor.cuda, torch.Tensor.cpu):
            return arguments[0].clone()
        if getattr(function, "__self__", None) is torch.Tensor.is_cuda:
            return True
        is_moved = _is_cuda(keywords.get("device"))
        if is_moved:
            keywords = keywords | {"device": "cpu"}
        if function in (torch.Tensor.to, torch._C._nn._parse_to):
            is_moved |= any(map(_is_cuda, arguments))
            arguments = tuple("cpu" if _is_cuda(one) else one for one in arguments)
            if is_moved and function is torch.Tensor.to:
                keywords = keywords | {"copy": True}
        return function(*arguments, **keywords)


def _properties(device: object = None) -> SimpleNamespace:
    major, minor = drivers.active.get_device_capability()
    return SimpleNamespace(
        name=_native.device_name(),
        major=major,
        minor=minor,
        multi_processor_count=MULTIPROCESSORS,
        warp_size=32,
        shared_memory_per_block_optin=drivers.active.get_device_properties()["max_shared_mem"],
    )


@functools.cache
def stand_in_for_cuda() -> None:
    answers: dict[str, Callable[..., Any]] = {
        "is_available": lambda: True,
        "is_bf16_supported": lambda *_, **__: True,
        "is_current_stream_capturing": lambda: False,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "set_device": lambda device: None,
        "synchronize": lambda device=None: None,
        "get_device_capability": lambda device=None: drivers.active.get_device_capability(),
        "get_device_name": lambda device=None: _native.device_name(),
        "get_device_properties": _properties,
    }
    for name, answer in answers.items():
        while_active(torch.cuda, name, answer)
    # `with torch.cuda.device(x.device)` has nothing to switch.
    for name in ("__init__", "__enter__", "__exit__"):
        while_active(torch.cuda.device, name, lambda *_, **__: None)
    _OnCpu().__enter__()
