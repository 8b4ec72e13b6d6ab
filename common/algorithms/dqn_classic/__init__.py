"""Deep Q-learning, with double targets, a dueling head, n-step returns and an LSTM as options.

The recurrent loss is R2D2's (Kapturowski et al., 2019), without its rescaling of values. It is
written here because TF-Agents' has neither n-step returns nor a stored state.
"""
