"""Learning from sampled transitions.

To read beside a textbook: `loop` is the one episode loop, `agent` is what a rule sees, and the rules
are in `td`, `traces`, `monte_carlo` and `model_based`.
"""
