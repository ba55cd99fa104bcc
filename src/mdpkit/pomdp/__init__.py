"""Partly observed problems: beliefs and alpha vectors."""
