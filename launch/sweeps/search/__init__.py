"""The parts of `chorus sweep --search`."""
