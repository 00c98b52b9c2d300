import array
import ctypes
import random

import numpy as np
import pytest

import ptx2spv


class OnlyDlpack:
    def __init__(self, inner):
        self.__dlpack__ = inner.__dlpack__


def test_an_array_is_updated_in_place(saxpy):
    x, y = np.arange(100, dtype=np.float32), np.ones(100, np.float32)
    ptx2spv.launch(saxpy, "saxpy", 4, 32, 100, 2.0, x, y)
    assert (y == 2 * np.arange(100) + 1).all()


@pytest.mark.parametrize(
    "wrap",
    [memoryview, OnlyDlpack, lambda a: a.view(np.bool_), lambda a: a.reshape(2, 2).T],
)
def test_any_kind_of_array_works(module, wrap):
    to = np.zeros(4, np.int32)
    module["copy"][1, 4](wrap(to), array.array("i", [1, 0, 1, 1]), 0)
    assert to.tolist() == [1, 0, 1, 1]


def test_bytes_and_ctypes_are_arrays(module):
    to = (ctypes.c_uint32 * 1)()
    module["copy"][1, 1](to, b"\x01\x02\0\0", 0)
    assert to[0] == 0x201


def test_random_views_alias_as_on_the_host(module):
    rng = random.Random(1)
    for _ in range(50):
        whole = np.arange(64, dtype=np.int32)
        to, start, shift = rng.randrange(56), rng.randrange(4, 52), rng.randrange(-4, 5)
        wanted = whole.copy()
        wanted[to : to + 8] = whole[start + shift : start + shift + 8]
        module["copy"][1, 8](whole[to : to + 8], whole[start : start + 8], shift)
        assert (whole == wanted).all()


def test_distant_views_keep_their_distance(module):
    whole, out = np.zeros(8 << 20, np.uint8), np.zeros(1, np.int64)
    module["distance"][1, 1](out, whole[3:5], whole[-2:])
    assert out[0] == (8 << 20) - 5


def test_a_read_only_array_is_read_but_never_written(module):
    whole = np.arange(8, dtype=np.int32)
    fixed = whole[:4]
    fixed.flags.writeable = False
    module["copy"][1, 4](whole[4:], fixed, 0)
    assert whole.tolist() == [0, 1, 2, 3] * 2
    with pytest.raises(ValueError, match="wrote to `to`, which is read-only"):
        module["copy"][1, 4](fixed, np.full(4, 9, np.int32), 0)
    assert whole.tolist() == [0, 1, 2, 3] * 2


@pytest.mark.parametrize(
    "bad",
    [
        np.zeros(8)[::2],
        np.zeros(8)[::-1],
        np.zeros((4, 4))[:, :2],
        np.zeros(4, ">i4"),
        [1, 2],
        "ab",
    ],
)
def test_what_no_pointer_describes_is_refused(module, bad):
    with pytest.raises(ptx2spv.Error, match="argument 2, for `from`"):
        module["copy"][1, 1](np.zeros(1), bad, 0)


def test_a_device_array_stays_between_launches(module):
    on_device = ptx2spv.to_device(np.arange(8, dtype=np.int32)[::2])
    for _ in range(3):
        module["increment"][1, 2](on_device[1:])
    assert on_device.numpy().tolist() == [0, 8, 4, 6]
    assert repr(on_device) == "<ptx2spv.DeviceArray of int32, shape (4,)>"


def test_only_a_device_address_can_be_stored(module):
    host, on_device = np.zeros(1, np.uint32), ptx2spv.to_device(np.zeros(1, np.uint32))
    module["through_memory"][1, 1](np.uint64([on_device.data_ptr()]))
    assert on_device.numpy()[0] == 7
    with pytest.raises(ptx2spv.KernelError, match="the host's memory"):
        module["through_memory"][1, 1](np.uint64([host.ctypes.data]))


def test_textures_and_surfaces_come_from_arrays(module):
    texture = ptx2spv.Texture(np.float32([[0, 0], [10, 20]]), filter="linear")
    surface = ptx2spv.Surface(np.ones((2, 3), np.float32))
    module["blend"][1, 1](surface, texture)
    assert surface.numpy().tolist() == [[1, 1, 1], [1, 1, 15]]


def test_a_reference_is_bound_by_name(kernels):
    module, out = ptx2spv.load(kernels), np.zeros(1, np.float32)
    module.bind(table=ptx2spv.Texture(ptx2spv.to_device(np.float32([5, 6, 7]))))
    module["look_up"][1, 1](out)
    assert out[0] == 7
