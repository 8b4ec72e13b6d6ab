"""Fisher-BRC (Kostrikov et al., 2021): a critic that stays near the logged behaviour.

It is that behaviour's log-density plus an offset, whose slope in the action is penalised.
The model of the behaviour trains beside the rest, where the paper trains it first.
"""
