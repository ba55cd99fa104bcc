"""A sentence for a report that is worked out from the results, and so stays true."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.validation import as_floats

CONFIDENCE = 0.95


def contrast(what: str, samples: Mapping[str, Any]) -> str:
    """A sentence on labelled samples, with a number for each seed.

    It calls one mean higher than another only if Welch's t-test finds them apart.
    """
    from scipy.special import stdtrit

    arrays = {label: as_floats(sample, f"sample {label!r}").ravel() for label, sample in samples.items()}
    if not arrays or not all(map(len, arrays.values())):
        raise ModelError("there is nothing to contrast; give a number for each seed, under each label")
    ranked = sorted(arrays, key=lambda label: arrays[label].mean())
    low, high = arrays[ranked[0]], arrays[ranked[-1]]
    listed = [f"{label} ({arrays[label].mean():.4g})" for label in ranked]
    everyone = " and ".join(filter(None, (", ".join(listed[:-1]), listed[-1])))
    if len(arrays) == 1:
        return f"{what} is {low.mean():.4g} with {ranked[0]}."
    if min(len(low), len(high)) < 2 or not np.isfinite([*low, *high]).all():
        return f"{what} cannot be ranked from these seeds for {everyone}."
    if np.isclose(low.mean(), high.mean(), rtol=1e-9, atol=0):
        return f"{what} is the same for {everyone}."
    sizes = np.array([len(low), len(high)])
    errors = np.array([low.var(ddof=1), high.var(ddof=1)]) / sizes
    freedom = errors.sum() ** 2 / (errors**2 / (sizes - 1)).sum() if (errors**2).any() else 1
    if high.mean() - low.mean() <= stdtrit(freedom, (1 + CONFIDENCE) / 2) * errors.sum() ** 0.5:
        return f"{what} differs by no more than the noise of the seeds for {everyone}."
    if len(arrays) == 2:
        return f"{what} is higher with {listed[-1]} than with {listed[0]}."
    return f"{what} is highest with {listed[-1]} and lowest with {listed[0]}."
