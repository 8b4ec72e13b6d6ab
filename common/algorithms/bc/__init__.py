"""Behaviour cloning: the policy that makes the logged actions likeliest."""
