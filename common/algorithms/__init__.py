"""Each folder but `shared` is one algorithm, or one recipe of one.

Its `config.py` exports `ALGORITHM` and imports no TensorFlow, so that a config is checked without
that. Its `agent.py` has `make_policies` and `make_agent`. The catalogue finds the folders.
"""
