"""The mdpkit command."""
