"""Times Triton's kernels under ptx2spv, and under Triton's interpreter.

Each column is a new process that launches each kernel once, and checks its result. Triton's own
compilation is left out. `cold` starts with empty caches, ours and the driver's; `warm` has both.
"""

import argparse
import importlib
import json
import os
import subprocess
import sys
import tempfile
import time


def launch_each(kernels: str) -> dict[str, float]:
    import torch

    import ptx2spv

    is_interpreted = "TRITON_INTERPRET" in os.environ
    if not is_interpreted:
        ptx2spv.triton.activate(int(os.environ.get("ARCH", "80")))
    torch.manual_seed(1)
    seconds = {}
    for make in importlib.import_module(kernels).JOBS:
        kernel, grid, arguments, wanted = make()
        if not is_interpreted:
            kernel.warmup(*arguments, grid=grid)
        start = time.perf_counter()
        kernel[grid](*arguments)
        seconds[kernel.fn.__name__] = time.perf_counter() - start
        torch.testing.assert_close(arguments[0].float(), wanted, atol=2e-3, rtol=2e-3)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernels", default="triton_kernels", help="a module with `JOBS`")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(launch_each(options.kernels)))
        return
    with tempfile.TemporaryDirectory() as folder:
        caches = {"PTX2SPV_CACHE": f"{folder}/ptx2spv", "MESA_SHADER_CACHE_DIR": f"{folder}/mesa"}
        settings = {"interpreter": {"TRITON_INTERPRET": "1"}, "cold": caches, "warm": caches}
        command = [sys.executable, *sys.argv, "--child"]
        columns = {
            column: json.loads(subprocess.check_output(command, env=os.environ | variables))
            for column, variables in settings.items()
        }
    print(f"{'seconds':<12}" + "".join(f"{column:>13}" for column in columns))
    for name in columns["cold"]:
        print(f"{name:<12}" + "".join(f"{times[name]:>13.2f}" for times in columns.values()))
    print(f"{'total':<12}" + "".join(f"{sum(times.values()):>13.2f}" for times in columns.values()))


if __name__ == "__main__":
    main()
