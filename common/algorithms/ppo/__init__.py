"""Proximal policy optimisation, with a clipped objective and generalised advantage estimation.

TF-Agents' PPOAgent is not used: it loops over its epochs itself, and has no minibatches.
"""
