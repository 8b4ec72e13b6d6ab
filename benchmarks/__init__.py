"""Speed, memory and reliability measurements. docs/reference/benchmarks.md reports some."""
