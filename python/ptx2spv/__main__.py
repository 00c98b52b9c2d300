"""The `ptx2spv` command."""

import signal
import sys
from pathlib import Path

from . import _native


def main() -> None:
    # Python's handler would run only when the command had ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    libraries = Path(__file__).absolute().parent / "libraries"
    _native.main(sys.executable, ["-P", "-m", "ptx2spv"], sys.argv[1:], libraries)


if __name__ == "__main__":
    main()
