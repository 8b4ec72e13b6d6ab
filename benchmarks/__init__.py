"""Speed, memory and reliability measurements. docs/performance.md gives their figures."""
