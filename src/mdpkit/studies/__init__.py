"""Six classic experiments, written on the public API alone so that each is also a worked example.

Each module has a `Settings` class, and `study(settings)`, which returns an `mk.Report`.
"""

NAMES = ("robot", "hazard", "drift", "circle", "tiger", "walker")
