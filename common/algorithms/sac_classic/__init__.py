"""Soft actor-critic: a squashed Gaussian policy, two critics and a learned temperature."""
