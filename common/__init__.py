"""What the roles share: config, wire format, run folder, algorithms and lifecycle."""
