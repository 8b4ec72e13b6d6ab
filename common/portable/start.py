"""Starts a worker in a new Python: `python start.py DESCRIPTOR`.

It exits with TOO_OLD or NO_NUMPY where it cannot serve, so any Python 3 must be able to parse it.
"""

import sys

TOO_OLD, NO_NUMPY = 90, 91
_PACKAGE = "_chorus_common"


def main() -> None:
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit(TOO_OLD)
    import importlib.util
    import os

    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [each for each in sys.path if os.path.realpath(each) != here]
    if importlib.util.find_spec("numpy") is None:
        sys.exit(NO_NUMPY)
    spec = importlib.util.spec_from_file_location(_PACKAGE, os.path.dirname(here) + "/__init__.py")
    assert spec is not None
    sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
    importlib.import_module(_PACKAGE + ".portable.host").main(int(sys.argv.pop()))
    os._exit(0)  # An environment may have left threads running.


if __name__ == "__main__":
    main()
