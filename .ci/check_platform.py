"""Says what to install when this interpreter cannot run Chorus. Runs on any Python 3."""

import importlib.util
import platform
import sys


def wrong_platform() -> str:
    system, machine = platform.system(), platform.machine()
    if (system, machine) != ("Linux", "x86_64"):
        return (
            f"Chorus needs Linux on x86-64, the only platform that Reverb is built for; this is "
            f"{system} on {machine}. Install WSL 2 on Windows; elsewhere use an x86-64 Linux "
            "container or virtual machine."
        )
    return ""


def problem() -> str:
    """What stands in the way, or an empty string."""
    if wrong_platform():
        return wrong_platform()
    version = platform.python_version()
    if not version.startswith("3.11."):
        return (
            f"Chorus needs Python 3.11, the last that Reverb is built for; this is {version}. "
            "Install it and run make with PYTHON=/path/to/python3.11, or leave PYTHON unset so "
            "that make finds or downloads one."
        )
    if importlib.util.find_spec("ensurepip") is None:
        return "This Python cannot make virtual environments. Run `apt install python3.11-venv`."
    return ""


if __name__ == "__main__":
    sys.exit(problem() or 0)
