"""The `sardonyx` command."""

import signal
import sys

from . import _native


def main() -> int:
    # The command does not return to Python until it is done, so Python's handler would never run.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.command(["sardonyx", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
