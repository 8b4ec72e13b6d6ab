"""Advantage-weighted regression (Peng et al., 2019): cloning that favours what turned out well.

Its return is n steps and then the value, where the paper has TD(lambda).
"""
