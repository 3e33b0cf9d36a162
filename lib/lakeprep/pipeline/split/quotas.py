"""Computes the number of new rows per stratum and split. Array rows are strata; column 0 is the training split."""

import numpy as np

_MAX_RARE_ROW_FRACTION = 0.05


def compute_quotas(assigned_counts: np.ndarray, new_counts: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Return quotas that bring each stratum within one row of `fractions`, or as near as `assigned_counts` allows.

    Rounding errors carry over to the next stratum, so the totals of many small strata also match `fractions`.
    """
    strata = zip(assigned_counts, new_counts, strict=True)
    targets = np.array([_compute_target_counts(*counts, fractions) for counts in strata]).round(6)
    quotas = np.floor(targets).astype(np.int64)
    sizes = assigned_counts.sum(axis=1) + new_counts
    deficits = sizes.sum() * fractions - (assigned_counts + targets).sum(axis=0)
    # A rare class needs a training row. Tiny strata that hold a large fraction of all rows are not rare classes.
    lacks_train = (assigned_counts[:, 0] + quotas[:, 0] == 0) & (new_counts > 0)
    lacks_train &= sizes[lacks_train].sum() <= _MAX_RARE_ROW_FRACTION * sizes.sum()
    for stratum in np.argsort(~lacks_train, kind="stable"):
        remainders = targets[stratum] - quotas[stratum]
        priorities = np.where(remainders > 0, deficits + remainders, -np.inf)
        if lacks_train[stratum]:
            priorities[0] = np.inf
        rounded_up = np.argsort(-priorities, kind="stable")[: new_counts[stratum] - quotas[stratum].sum()]
        quotas[stratum, rounded_up] += 1
        deficits += targets[stratum] - quotas[stratum]
    return quotas


def _compute_target_counts(assigned_counts: np.ndarray, new_count: int, fractions: np.ndarray) -> np.ndarray:
    """Distribute `new_count` rows in proportion to `fractions`, excluding splits that already exceed theirs."""
    is_active = fractions > 0
    while True:
        total = (assigned_counts[is_active].sum() + new_count) / fractions[is_active].sum()
        targets = np.where(is_active, total * fractions - assigned_counts, 0)
        if (targets >= -1e-9).all():
            return targets.clip(0)
        is_active &= targets >= -1e-9
