"""The agent on its devices, and the compiled call that updates it."""
