"""What can go wrong. Each message is the one that the command line gives."""

import sys
import warnings
from types import FrameType


class Error(Exception):
    """The base of all errors."""


class TranslationError(Error):
    """The PTX is bad, or is not supported."""


class NotFoundError(Error, KeyError):
    """The module has no such kernel or variable."""

    # `KeyError` would put the message in quotes.
    __str__ = Exception.__str__


class ArgumentTypeError(Error, TypeError):
    """An argument is of a kind that its parameter cannot take."""


class ArgumentValueError(Error, ValueError):
    """An argument does not fit, or the launch is not one that the kernel can have."""


class KernelError(Error, RuntimeError):
    """A kernel trapped, failed an assertion, deadlocked or made a bad access."""


class KernelTimeout(KernelError):
    """A launch took longer than it was allowed."""


class DeviceError(Error, RuntimeError):
    """There is no usable device, or it lacks what is needed."""


class PtxWarning(UserWarning):
    """Something that runs here, but that NVIDIA's tools would refuse or that is left incomplete."""


def warn(message: str) -> None:
    """Warns at the first caller outside this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("ptx2spv."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, PtxWarning, stacklevel=level)
