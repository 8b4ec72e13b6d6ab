"""Waits for the runs that a killed search left behind, which save before they end."""

import os
import time
from pathlib import Path

from common.base.errors import UsageError
from common.storage import locks


def wait_for(root: Path, deadline_seconds: float) -> None:
    """Or their trials would find their own folders in use, and count as failed."""
    end, said = time.monotonic() + deadline_seconds, False
    for role in ("launcher", "learner", "server"):
        for lock in sorted(root.glob(f"*/*/seed-*/.{role}.lock")):
            while True:
                try:
                    locks.check_free(lock.parent, role)  # It waits a few seconds itself.
                    break
                except UsageError:
                    if time.monotonic() > end or not os.access(lock, os.W_OK):
                        raise
                    if not said:
                        print(f"Waiting for the earlier run in {lock.parent} to end.", flush=True)
                    said = True
