"""Chorus's Python API. Importing it does not import TensorFlow."""

from chorus.loading import Policy, load_policy
from chorus.registering import register_algorithm, register_environment, register_network
from chorus.training import Result, train
from common.base.errors import ChorusError

__all__ = [
    "ChorusError",
    "Policy",
    "Result",
    "load_policy",
    "register_algorithm",
    "register_environment",
    "register_network",
    "train",
]
