import struct

import numpy as np
import pytest

import ptx2spv


def received(declaration, size, value, name="k"):
    """The bytes that a kernel finds in a parameter."""
    copies = "".join(
        f"ld.param.u8 %b, [value + {at}]; st.global.u8 [%out + {at}], %b;" for at in range(size)
    )
    ptx = f""".version 7.0 .target sm_70 .address_size 64
        .entry {name}(.param .u64 out, .param {declaration}) {{
            .reg .b16 %b; .reg .b64 %out; ld.param.u64 %out, [out]; {copies} }}"""
    out = bytearray(size)
    ptx2spv.launch(ptx, name, 1, 1, out, value)
    return bytes(out)


@pytest.mark.parametrize(
    ("ty", "value", "code"),
    [
        ("u32", -1, "i"),
        ("u32", 2**32 - 1, "I"),
        ("u32", np.int64(5), "I"),
        ("u8", True, "B"),
        ("s16", -300, "h"),
        ("f32", 3, "f"),
        ("f32", float("inf"), "f"),
        ("f64", np.float32(0.5), "d"),
        ("b32", 0.1, "f"),
        ("b16", np.float16(1.5), "e"),
    ],
)
def test_a_number_takes_the_parameter_s_type(ty, value, code):
    wanted = struct.pack(code, value)
    assert received(f".{ty} value", len(wanted), value) == wanted


@pytest.mark.parametrize(
    ("ty", "value", "error"),
    [
        ("u32", 2**32, ValueError),
        ("u32", -(2**31) - 1, ValueError),
        ("s32", 2**31, ValueError),
        ("f32", 1e300, ValueError),
        ("f32", 10**400, ValueError),
        ("u32", 2.0, TypeError),
        ("b16", 2.0, TypeError),
        ("u32", np.zeros(1), TypeError),
        ("f64", np.zeros(1), TypeError),
        ("u32", None, TypeError),
    ],
)
def test_what_does_not_fit_is_an_error(ty, value, error):
    with pytest.raises(error, match="argument 2, for `value`") as raised:
        received(f".{ty} value", 1, value)
    assert isinstance(raised.value, ptx2spv.Error)


def test_a_cpp_name_says_what_the_ptx_does_not():
    assert received(".b32 value", 4, 3, "_Z1kPhf") == struct.pack("f", 3)
    with pytest.raises(ValueError, match="does not fit in u32"):
        received(".u32 value", 4, -1, "_Z1kPhj")


def test_bytes_records_and_tuples_fill_a_struct(module):
    wanted = struct.pack("if", -2, 0.5)
    record = np.array((-2, 0.5), "i4,f4")
    for value in [wanted, record, record[()], (np.int32(-2), np.float32(0.5))]:
        assert received(".align 4 .b8 value[8]", 8, value) == wanted
    with pytest.raises(ValueError, match="it has 7 bytes, but the parameter has 8"):
        received(".align 4 .b8 value[8]", 8, wanted[:7])
    out = np.zeros(1, np.int32)
    module["through_struct"][1, 1]((np.int32(9), out))
    assert out[0] == 9


@pytest.mark.parametrize("launch", [(0, 1), (1, 2048), (-1, 1), ((1,) * 4, 1), (1.5, 1), (1,), 1])
def test_a_bad_launch_is_refused(module, launch):
    with pytest.raises((ptx2spv.ArgumentTypeError, ptx2spv.ArgumentValueError)):
        module["increment"][launch](np.zeros(1))


def test_arguments_are_counted(module):
    with pytest.raises(TypeError, match="it takes 1 arguments, but the launch has 0"):
        module["increment"][1, 1]()
