"""Worked examples of `from_dynamics`, written to be read and copied."""
