"""Critic-regularised regression (Wang et al., 2020): cloning what the critic finds better.

Its critics are twins of single values, where the paper has one of distributions.
"""
