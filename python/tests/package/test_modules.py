import json
import re
import subprocess
import sys

import numpy as np
import pytest

import ptx2spv

COMMAND = [sys.executable, "-m", "ptx2spv"]


def test_the_readme_s_example_runs(root):
    example = re.search(r"```python\n(.*?)```", (root / "README.md").read_text(), re.DOTALL)[1]
    ran = subprocess.run([sys.executable, "-c", example], cwd=root, capture_output=True, check=True)
    assert ran.stdout == b"[1. 3. 5. 7.]\n"


def test_a_module_says_what_it_has(saxpy):
    module = ptx2spv.load(saxpy.read_text().encode("utf-16"))
    assert module.kernels == ["saxpy"]
    assert repr(module) == "<ptx2spv.Module <ptx>, with saxpy>"
    assert repr(module["saxpy"]) == "<ptx2spv.Kernel saxpy(n: u32, a: f32, x: u64, y: u64)>"
    with pytest.raises(KeyError, match="^no kernel matches `saxby`; the nearest is `saxpy`"):
        module["saxby"]


def test_variables_last_in_a_module_but_not_between_single_calls(kernels):
    module, out = ptx2spv.load(kernels), np.zeros(1, np.uint32)
    module["count"][1, 1](out)
    counter = module.variables["counter"].view(np.uint32)
    assert counter.numpy().tolist() == [41]
    counter.write(np.uint32([5]))
    module["count"][1, 1](out)
    assert out[0] == 5
    for _ in range(2):
        ptx2spv.launch(kernels, "count", 1, 1, out)
        assert out[0] == 40


def test_an_error_has_the_command_line_s_message(tmp_path, saxpy):
    bad = tmp_path / "bad.ptx"
    bad.write_text(saxpy.read_text().replace("fma.rn", "fma.xx"))
    with pytest.raises(ptx2spv.TranslationError) as raised:
        ptx2spv.translate(bad, "saxpy")
    ran = subprocess.run([*COMMAND, "translate", bad], capture_output=True, text=True, check=False)
    assert (ran.returncode, ran.stderr) == (2, f"{raised.value}\n")


def test_a_translation_is_the_command_line_s(tmp_path, saxpy):
    subprocess.run([*COMMAND, "translate", saxpy, "--math=fast", "-o", tmp_path], check=True)
    shader = ptx2spv.translate(saxpy, "saxpy", math="fast")
    assert shader.spirv == (tmp_path / "saxpy.spv").read_bytes()
    assert shader.manifest == json.loads((tmp_path / "saxpy.json").read_text())


def test_the_next_launch_after_a_fault_works(module, capsys):
    with pytest.raises(ptx2spv.KernelError, match=r"kernels.ptx:\d+:\d+: error: trap"):
        module["greet_and_trap"][1, 1](1)
    module["greet_and_trap"][1, 1](0)
    assert capsys.readouterr().out == "hi 1\nhi 0\n"


def test_a_check_finds_an_access_outside_a_view(kernels):
    whole = np.arange(8, dtype=np.int32)
    with pytest.raises(ptx2spv.KernelError, match="out-of-bounds .* offset 16 of buffer `to`"):
        ptx2spv.load(kernels, check=True)["copy"][1, 5](whole[:4], np.ones(5, np.int32), 0)
    assert whole.tolist() == list(range(8))


def test_a_bad_keyword_is_a_value_error(saxpy):
    with pytest.raises(ValueError, match="invalid value 'quick'"):
        ptx2spv.load(saxpy, math="quick")


def test_the_command_tests_cases_and_runs_programs(saxpy):
    case = saxpy.with_suffix(".toml")
    native = [*COMMAND, "test", "--native", case]
    ran = subprocess.run([*COMMAND, "exec", "--", *native], capture_output=True, check=True)
    assert b"1 passed" in ran.stdout
