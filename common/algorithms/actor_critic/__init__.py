"""Advantage actor-critic with V-trace, as in IMPALA (Espeholt et al., 2018), and perhaps an LSTM.

V-trace corrects for rollouts that older weights collected. TF-Agents has no such agent.
"""
