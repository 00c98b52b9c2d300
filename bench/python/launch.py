"""The time of a warm, small launch. `../launch.rs` makes the same one from Rust."""

import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

import ptx2spv

ROUNDS, LAUNCHES = 20, 200


def report(what: str, launch: Callable[[], None]) -> None:
    shortest = min(timeit.repeat(launch, repeat=ROUNDS, number=LAUNCHES))
    print(f"{what}: {1e6 * shortest / LAUNCHES:.0f} µs")


def main() -> None:
    ptx = (Path(__file__).parents[2] / "corpus/basics/saxpy.ptx").read_text()
    module, x, y = ptx2spv.load(ptx), np.ones(256, np.float32), np.ones(256, np.float32)
    kept = ptx2spv.to_device(x), ptx2spv.to_device(y)
    report("device arrays", lambda: module["saxpy"][1, 256](256, 2.0, *kept))
    report("NumPy arrays", lambda: module["saxpy"][1, 256](256, 2.0, x, y))
    report("one call", lambda: ptx2spv.launch(ptx, "saxpy", 1, 256, 256, 2.0, x, y))


if __name__ == "__main__":
    main()
