"""Tabular reinforcement learning."""
