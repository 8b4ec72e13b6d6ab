"""Imported once by the fork server, so that each process of a test starts in milliseconds."""

from common.process import runtime

runtime.load()
