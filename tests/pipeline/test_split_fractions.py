import numpy as np
import pytest

from lakeprep.pipeline.split.group_assignment import GroupAssignment
from lakeprep.pipeline.split.quotas import compute_quotas

FRACTIONS = np.array([0.8, 0.1, 0.1])


@pytest.mark.parametrize("seed", range(30))
def test_quotas_are_within_one_row_per_stratum_and_match_total_fractions(seed):
    rng = np.random.default_rng(seed)
    fractions = rng.dirichlet(np.ones(rng.integers(2, 6)))
    new_counts = rng.integers(1, rng.choice([3, 30, 3000]), rng.integers(1, 200))
    quotas = compute_quotas(np.zeros((len(new_counts), len(fractions)), int), new_counts, fractions)
    assert (quotas.sum(axis=1) == new_counts).all()
    assert np.abs(quotas - np.outer(new_counts, fractions)).max() < 1
    assert np.abs(quotas.sum(axis=0) - new_counts.sum() * fractions).max() < 2 + 0.05 * new_counts.sum() * (
        new_counts.min() * fractions[0] < 1
    )


def test_quotas_of_single_row_strata_sum_to_fractions():
    assert compute_quotas(np.zeros((1000, 3), int), np.ones(1000, int), FRACTIONS).sum(axis=0).tolist() == [
        800,
        100,
        100,
    ]


def test_quotas_assign_rare_class_to_train():
    quotas = compute_quotas(np.zeros((21, 2), int), np.array([1000] + [1] * 20), np.array([0.5, 0.5]))
    assert quotas[1:, 0].all()


def test_quotas_assign_new_rows_to_splits_below_target():
    assert compute_quotas(np.array([[90, 0, 0]]), np.array([10]), FRACTIONS).tolist() == [[0, 5, 5]]
    assert compute_quotas(np.array([[40, 10, 0]]), np.array([50]), FRACTIONS).tolist() == [[40, 0, 10]]
    assert compute_quotas(np.array([[5, 5, 5]]), np.array([10]), np.array([1.0, 0, 0])).tolist() == [[10, 0, 0]]


def assign_groups(table, split_indices, fractions):
    groups, strata = np.nonzero(table)
    counts = np.array([table[split_indices == split].sum(axis=0) for split in range(len(fractions))]).T
    assignment = GroupAssignment(
        np.column_stack([groups, strata, table[groups, strata]]), split_indices, counts, fractions
    )
    assignment.minimize_cost(fill_empty=True)
    recounted = np.array([table[assignment.split_indices == split].sum(axis=0) for split in range(len(fractions))]).T
    assert (assignment.counts == recounted).all()
    return recounted


@pytest.mark.parametrize("seed", range(5))
def test_group_assignment_stratifies_at_least_as_closely_as_scikit_learn(seed):
    from sklearn.model_selection import StratifiedGroupKFold

    rng = np.random.default_rng(seed)
    groups = rng.zipf(1.6, 3000) % 60
    groups = np.unique(np.where(groups < 4, rng.integers(0, 60, 3000), groups), return_inverse=True)[1]
    labels = (rng.random(3000) < rng.beta(1, 4, 60)[groups]).astype(int)
    table = np.zeros((groups.max() + 1, 2), int)
    np.add.at(table, (groups, labels), 1)
    actual_counts = assign_groups(table, rng.integers(0, 5, len(table)), np.full(5, 0.2))
    folds = StratifiedGroupKFold(5).split(labels, labels, groups)
    sklearn_counts = np.array([np.bincount(labels[rows]) for _, rows in folds]).T
    errors = [np.abs(counts / table.sum(axis=0)[:, None] - 0.2).max() for counts in (actual_counts, sklearn_counts)]
    assert errors[0] <= errors[1] + 0.005


def test_group_assignment_leaves_no_split_empty_with_three_groups():
    assert assign_groups(np.array([[50], [5], [9]]), np.zeros(3, int), FRACTIONS)[0, 0] == 50
    assert assign_groups(np.array([[10], [10], [10]]), np.zeros(3, int), FRACTIONS).tolist() == [[10, 10, 10]]
