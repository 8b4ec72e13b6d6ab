"""A run on this machine: starting and restarting its roles, and showing its progress."""
