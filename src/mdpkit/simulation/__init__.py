"""Sampling episodes from a model."""
