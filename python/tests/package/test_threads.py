import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np


def test_threads_share_a_module_and_an_array(module):
    counts = np.zeros(4, np.uint32)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: module["increment"][1, 3](counts[n % 4 :]), range(100)))
    assert counts.tolist() == [75] * 4


def script(kernels, body):
    start = f"""
        import os, pathlib, signal, threading, numpy, ptx2spv
        module = ptx2spv.load(pathlib.Path({str(kernels)!r}))
        out = numpy.zeros(1, numpy.uint32)
    """
    text = textwrap.dedent(start) + textwrap.dedent(body)
    command = [sys.executable, "-c", text]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def test_ctrl_c_ends_a_wait_and_the_next_launch_works(kernels):
    # The timer's thread can send the signal only if the launch has released the GIL.
    ran = script(
        kernels,
        """
        module["spin"][1, 1](numpy.ones(1, numpy.uint32))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def interrupt():
            threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
            module["spin"][1, 1](numpy.zeros(1, numpy.uint32))
        try:
            interrupt()
        except KeyboardInterrupt:
            module["increment"][1, 2](out)
            print(out, flush=True)
        interrupt()
        """,
    )
    assert (ran.stdout, ran.returncode) == ("[2]\n", -signal.SIGINT), ran.stderr


def test_a_timeout_leaves_the_exit_status_alone(kernels):
    ran = script(
        kernels,
        f"""
        try:
            ptx2spv.launch(pathlib.Path({str(kernels)!r}), "spin", 1, 1, out, timeout=1)
        except ptx2spv.KernelTimeout:
            raise SystemExit(7)
        """,
    )
    assert ran.returncode == 7, ran.stderr


def test_a_forked_child_can_launch(kernels):
    ran = script(
        kernels,
        """
        module["increment"][1, 1](out)
        if os.fork() == 0:
            module["increment"][1, 2](out)
            os._exit(int(out[0]))
        print(os.waitstatus_to_exitcode(os.wait()[1]), out)
        """,
    )
    assert ran.stdout == "3 [1]\n", ran.stderr
