"""The actor: steps environments, writes experience and evaluates policies."""
