"""Four kernels of the kinds that Triton is used for, each with its inputs and torch's answer."""

# Triton's decorator has no annotations.
# mypy: allow-untyped-decorators

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl


class Job(NamedTuple):
    kernel: Any
    grid: tuple[int, ...]
    arguments: list[Any]
    """The first is the result."""
    wanted: Any


@triton.jit
def softmax(out: tl.tensor, x: tl.tensor, width: tl.tensor, SPAN: tl.constexpr) -> None:
    start, lanes = tl.program_id(0) * width, tl.arange(0, SPAN)
    logits = tl.load(x + start + lanes, lanes < width, other=-float("inf"))
    weights = tl.exp(logits - tl.max(logits))
    tl.store(out + start + lanes, weights / tl.sum(weights), lanes < width)


@triton.jit
def layer_norm(
    out: tl.tensor, x: tl.tensor, gain: tl.tensor, width: tl.tensor, SPAN: tl.constexpr
) -> None:
    start, lanes = tl.program_id(0) * width, tl.arange(0, SPAN)
    inside = lanes < width
    values = tl.load(x + start + lanes, inside, other=0).to(tl.float32)
    centred = tl.where(inside, values - tl.sum(values) / width, 0)
    normal = centred * tl.rsqrt(tl.sum(centred * centred) / width + 1e-5)
    tl.store(out + start + lanes, normal * tl.load(gain + lanes, inside), inside)


@triton.jit
def matmul(out: tl.tensor, a: tl.tensor, b: tl.tensor, side: tl.tensor) -> None:
    rows = 128 * tl.program_id(0) + tl.arange(0, 128)
    columns = 128 * tl.program_id(1) + tl.arange(0, 128)
    inner = tl.arange(0, 32)
    a += rows[:, None] * side + inner
    b += inner[:, None] * side + columns
    sums = tl.zeros((128, 128), tl.float32)
    for step in range(side // 32):
        sums += tl.dot(tl.load(a + 32 * step), tl.load(b + 32 * step * side))
    tl.store(out + rows[:, None] * side + columns, sums)


@triton.jit
def attention(out: tl.tensor, q: tl.tensor, k: tl.tensor, v: tl.tensor, length: tl.tensor) -> None:
    head, features = tl.program_id(1) * length * 64, tl.arange(0, 64)
    own = head + (128 * tl.program_id(0) + tl.arange(0, 128))[:, None] * 64 + features
    queries = tl.load(q + own)
    peak, mass = tl.full((128,), -float("inf"), tl.float32), tl.zeros((128,), tl.float32)
    mixed = tl.zeros((128, 64), tl.float32)
    for first in range(0, length, 64):
        others = head + (first + tl.arange(0, 64))[:, None] * 64 + features
        scores = tl.dot(queries, tl.trans(tl.load(k + others))) / 8
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, fade = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        mixed = mixed * fade[:, None] + tl.dot(weights.to(tl.float16), tl.load(v + others))
        peak, mass = higher, mass * fade + tl.sum(weights, 1)
    tl.store(out + own, mixed / mass[:, None])


def _softmax() -> Job:
    x = torch.randn(1024, 1000)
    return Job(softmax, (1024,), [torch.zeros_like(x), x, 1000, 1024], x.softmax(1))


def _layer_norm() -> Job:
    x, gain = torch.randn(1024, 768).half(), torch.randn(768).half()
    wanted = torch.nn.functional.layer_norm(x.float(), (768,), gain.float())
    return Job(layer_norm, (1024,), [torch.zeros_like(x), x, gain, 768, 1024], wanted)


def _matmul() -> Job:
    a, b = torch.randn(2, 512, 512).half()
    return Job(matmul, (4, 4), [torch.zeros_like(a), a, b, 512], a.float() @ b.float())


def _attention() -> Job:
    q, k, v = (torch.randn(4, 512, 64).half() for _ in range(3))
    wanted = (q.float() @ k.float().mT / 8).softmax(2) @ v.float()
    return Job(attention, (4, 4), [torch.zeros_like(q), q, k, v, 512], wanted)


JOBS: list[Callable[[], Job]] = [_softmax, _layer_norm, _matmul, _attention]
