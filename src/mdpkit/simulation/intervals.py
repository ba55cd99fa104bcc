"""How well the mean of some samples is known."""

from numbers import Real

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.types import Floats


def mean_interval(samples: Floats, confidence: float) -> tuple[Floats, Floats, Floats]:
    """The mean over the first axis, and the ends of Student's t interval: NaN if there is one sample."""
    from scipy.special import stdtrit

    if not isinstance(confidence, Real) or not 0 < confidence < 1:
        raise ModelError(f"confidence is {confidence!r}; it must be between 0 and 1, such as 0.95")
    count = len(samples)
    with np.errstate(invalid="ignore"):  # a policy that never ends may be worth -inf
        mean, largest = samples.mean(axis=0), np.abs(samples).max(axis=0)
        scale = np.where(largest > 0, largest, 1.0)  # keeps squares from overflowing or vanishing
        spread = scale * (samples / scale).std(axis=0, ddof=1) if count > 1 else mean * np.nan
        reach = stdtrit(max(count - 1, 1), (1 + confidence) / 2) * spread / count**0.5
        return mean, mean - reach, mean + reach
