from pathlib import Path

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import ptx2spv


@pytest.fixture(autouse=True)
def driver():
    ptx2spv.triton.activate(arch=80)


@triton.jit
def scale(to, source, factor, step, N: tl.constexpr):
    at = tl.arange(0, N)
    tl.store(to + at, tl.load(source + at * step) * factor)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int8])
def test_views_of_one_tensor_alias(dtype):
    x = torch.arange(32).to(dtype)
    wanted = x.clone()
    wanted[16:24] = 3 * x[1:17:2]
    scale[(1,)](x[16:], x[1::2], 3, 2, 8)
    assert torch.equal(x, wanted)


def test_device_arrays_are_tensors():
    source = ptx2spv.to_device(torch.arange(8).bfloat16())
    to = ptx2spv.to_device(np.zeros(8, np.float32))
    scale[(1,)](to, source, 0.5, 1, 8)
    scale[(0,)](to, source, 9.0, 1, 8)
    assert to.numpy().tolist() == [n / 2 for n in range(8)]
    assert source.numpy().tolist() == list(range(8))


def test_a_torch_tensor_is_an_array_for_any_kernel():
    ptx = """.version 7.0 .target sm_70 .address_size 64 .entry k(.param .u64 p) {
        .reg .b64 %p; ld.param.u64 %p, [p]; st.global.u16 [%p], 0x4040; }"""
    x = torch.zeros(3, dtype=torch.bfloat16)
    ptx2spv.launch(ptx, "k", 1, 1, x[1:])
    assert x.tolist() == [0, 3, 0]
    with pytest.raises(ValueError, match="make it contiguous"):
        ptx2spv.launch(ptx, "k", 1, 1, x[::2])


def test_scalars_and_tuples_keep_their_types():
    @triton.jit
    def kernel(out, rest, half: tl.float16, brain: tl.bfloat16, flag):
        tl.store(out, tl.where(flag, rest[0] + rest[1][0] + rest[1][1], 0).to(tl.float64))
        tl.store(out + 1, half.to(tl.float64))
        tl.store(out + 2, brain.to(tl.float64))

    out = torch.zeros(3, dtype=torch.float64)
    kernel[(1,)](out, (-(2**40), (1, 7)), 0.1, 1 + 3 / 256, True)
    assert out.tolist() == [8 - 2**40, float(np.float16(0.1)), 1 + 4 / 256]


def test_descriptors_from_the_host_and_from_the_kernel():
    @triton.jit
    def product(a, b, c):
        made = tl.make_tensor_descriptor(b, [16, 16], [16, 1], [16, 16])
        c.store([0, 0], tl.dot(a.load([0, 0]), made.load([0, 0])))

    generator = torch.Generator().manual_seed(1)
    a, b = torch.randint(-4, 5, (2, 16, 16), generator=generator).half()
    c = torch.zeros(12, 16)
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8))
    describe = TensorDescriptor.from_tensor
    product[(1,)](describe(a, [16, 16]), b, describe(c, [16, 16]))
    assert torch.equal(c, (a.float() @ b.float())[:12])


def test_prints_and_assertions(capsys):
    @triton.jit(debug=True)
    def kernel(x):
        value = tl.load(x)
        tl.device_print("value", value)
        tl.device_assert(value < 5, "too large")

    kernel[(1,)](torch.tensor([4]), num_warps=1)
    assert "value: 4" in capsys.readouterr().out
    with pytest.raises(ptx2spv.KernelError, match="too large.* failed at .*test_kernels.py"):
        kernel[(1,)](torch.tensor([5]), num_warps=1)


@pytest.mark.parametrize(("autotune", "wanted"), [("first", [0, 1, 0]), ("all", [0, 1, 1])])
def test_autotuning_runs_the_first_that_compiles_or_each(autotune, wanted):
    @triton.autotune([triton.Config({"WHICH": n}, num_warps=1) for n in range(3)], key=[])
    @triton.jit
    def mark(seen, WHICH: tl.constexpr):
        tl.static_assert(WHICH > 0)
        tl.store(seen + WHICH, 1)

    ptx2spv.triton.activate(autotune=autotune)
    seen = torch.zeros(3, dtype=torch.int32)
    mark[(1,)](seen)
    assert seen.tolist() == wanted


def test_stored_addresses_are_followed_or_refused():
    @triton.jit
    def grouped(addresses, amount, trips):
        group = tl.load(addresses + tl.program_id(0)).to(tl.pointer_type(tl.int32))
        for _ in range(trips):
            tl.atomic_add(group, tl.load(amount), sem="relaxed")

    groups = [torch.tensor([n], dtype=torch.int32) for n in range(2)]
    addresses = torch.tensor([group.data_ptr() for group in groups])
    # That is more trips than some drivers allow a loop.
    grouped[(2,)](addresses, torch.tensor([2], dtype=torch.int32), 70_000, num_warps=1)
    assert [group.item() for group in groups] == [140_000, 140_001]
    with pytest.raises(ptx2spv.KernelError, match="the host's memory"):
        grouped[(2,)](addresses, ptx2spv.to_device(np.int32([2])), 2, num_warps=1)


def test_each_architecture_is_compiled_afresh_and_cached_apart():
    x = torch.ones(8)
    for arch in [89, 80]:
        ptx2spv.triton.activate(arch)
        assert f".target sm_{arch}" in scale[(1,)](x, x, 2, 1, 8).asm["ptx"]
    backend = triton.compiler.make_backend(triton.runtime.driver.active.get_current_target())
    ours = backend.hash()
    triton.runtime.driver.set_active(None)
    assert backend.hash() != ours


def test_an_untested_version_is_named(monkeypatch):
    monkeypatch.setattr(triton, "__version__", "3.1.0")
    with pytest.warns(ptx2spv.PtxWarning, match="this is Triton 3.1.0, but .* Triton 3.9"):
        ptx2spv.triton.activate()


def test_the_plugin_runs_a_file_that_was_written_for_a_gpu(pytester):
    pytester.makepyfile("""
        import pytest, torch, triton, triton.language as tl

        @triton.jit
        def fill(to, N: tl.constexpr):
            tl.store(to + tl.arange(0, N), 1)

        @pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
        @pytest.mark.parametrize("size", [8, 4])
        def test_fill(size):
            assert torch.cuda.get_device_capability() == (8, 9)
            on_host = torch.zeros(size)
            for x in [on_host.cuda(), on_host.to("cuda:0"), torch.zeros(size, device="cuda")]:
                with torch.cuda.device(x.device):
                    fill[(1,)](x, 8)
                assert x.is_cuda and x.cpu().sum() == size and on_host.sum() == 0
    """)
    ran = pytester.runpytest_subprocess("--ptx2spv", "--ptx2spv-arch=89", "--ptx2spv-check", ".")
    ran.assert_outcomes(passed=1, failed=1)
    ran.stdout.fnmatch_lines(["*out-of-bounds global write*of buffer `to`*"])


@triton.jit
def mirror(x, SYNC: tl.constexpr):
    at = tl.arange(0, 128)
    seen = tl.load(x + 127 - at)  # reads
    if SYNC:
        tl.debug_barrier()
    tl.store(x + at, seen)  # writes


def test_a_race_is_reported_with_its_python_lines():
    ptx2spv.triton.activate(arch=80, check="all")
    x = torch.arange(128.0)
    mirror[(1,)](x, True)
    assert torch.equal(x, torch.arange(128.0).flip(0))
    with pytest.raises(ptx2spv.KernelError, match="race") as caught:
        mirror[(1,)](x, False)
    for number, line in enumerate(Path(__file__).read_text().splitlines(), 1):
        if line.endswith(("  # reads", "  # writes")):
            assert f"test_kernels.py:{number}" in str(caught.value)


@triton.jit
def product(a, b, c):
    c.store([0, 0], tl.dot(a.load([0, 0]), b.load([0, 0])))


@pytest.mark.parametrize(("arch", "instruction"), [(90, "wgmma"), (100, "tcgen05.mma")])
def test_newer_architectures_use_their_own_instructions(arch, instruction):
    ptx2spv.triton.activate(arch=arch)
    torch.manual_seed(0)
    a, b = torch.randint(-4, 5, (64, 32)).half(), torch.randint(-4, 5, (32, 16)).half()
    c = torch.zeros(64, 16)
    ran = product[(1,)](*[TensorDescriptor.from_tensor(x, list(x.shape)) for x in (a, b, c)])
    assert instruction in ran.asm["ptx"] and "cp.async.bulk.tensor" in ran.asm["ptx"]
    assert torch.equal(c, a.float() @ b.float())
