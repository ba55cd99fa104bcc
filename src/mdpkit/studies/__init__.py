"""The classic experiments, one short file each."""
