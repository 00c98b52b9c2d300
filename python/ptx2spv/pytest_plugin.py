"""`pytest --ptx2spv`, and the fixture `ptx2spv_golden`. Without its flags it changes nothing."""

from argparse import SUPPRESS
from itertools import permutations
from typing import TYPE_CHECKING

import pytest

from .errors import Error

if TYPE_CHECKING:
    from .golden import Golden

_CHECKS = ("memory", "race", "init", "sync")


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("ptx2spv", "running PTX on Vulkan").addoption
    add("--ptx2spv", action="store_true", help="run Triton's kernels with ptx2spv")
    add("--ptx2spv-arch", default="80", metavar="N", help="compile them for sm_N (default: 80)")
    add(
        "--ptx2spv-check",
        action="store_const",
        const="true",
        help="report accesses that are out of bounds; `=all`, or a list of memory, race, init and "
        "sync, finds those bugs too",
    )
    # An optional value would swallow a path that follows the bare flag, so each is spelt out.
    lists = [names for count in range(1, 5) for names in permutations(_CHECKS, count)]
    for value in ["all", *map(",".join, lists)]:
        flag = f"--ptx2spv-check={value}"
        add(flag, action="store_const", const=value, dest="ptx2spv_check", help=SUPPRESS)
    add(
        "--ptx2spv-autotune",
        choices=["first", "all"],
        default="first",
        help="which configurations of an autotuned kernel to run (default: first)",
    )
    add("--ptx2spv-bless", action="store_true", help="write the golden files, and do not compare")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A `conftest.py` may already ask Triton for its target."""
    options = early_config.known_args_namespace
    if options.ptx2spv_check:
        # Modules that the tests load themselves are checked too.
        environment = pytest.MonkeyPatch()
        environment.setenv("PTX2SPV_CHECK", options.ptx2spv_check)
        early_config.add_cleanup(environment.undo)
    if options.ptx2spv:
        from .triton import activate

        try:
            activate(
                options.ptx2spv_arch, autotune=options.ptx2spv_autotune, stand_in_for_cuda=True
            )
        except Error as error:
            raise pytest.UsageError(f"--ptx2spv: {error}") from None


def pytest_report_header(config: pytest.Config) -> list[str]:
    if not config.option.ptx2spv:
        return []
    arch = config.option.ptx2spv_arch.removeprefix("sm_")
    return [f"ptx2spv: Triton compiles for sm_{arch}"]


@pytest.fixture
def ptx2spv_golden(request: pytest.FixtureRequest) -> "Golden":
    """Compares arrays with files in `golden/`, which `--ptx2spv-bless` writes."""
    from .golden import Golden

    test = request.node.nodeid.partition("::")[2]
    folder = request.path.parent / "golden" / request.path.stem
    return Golden(folder, test, request.config.option.ptx2spv_bless)
