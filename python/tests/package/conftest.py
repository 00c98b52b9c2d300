from pathlib import Path

import pytest

import ptx2spv


@pytest.fixture(scope="session")
def kernels():
    return Path(__file__).with_name("kernels.ptx")


@pytest.fixture(scope="session")
def module(kernels):
    return ptx2spv.load(kernels)


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[3]


@pytest.fixture(scope="session")
def saxpy(root):
    return root / "corpus/basics/saxpy.ptx"
