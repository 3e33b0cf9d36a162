"""Assigns indivisible groups of rows to splits, so that each stratum approaches its target fractions."""

import numpy as np

_MAX_MOVES = 5_000
_MAX_GROUPS_FOR_SWAPS = 300  # with more groups, single moves are fine-grained enough


class GroupAssignment:
    """Greedy local search from each group's default split: applies the best move until none lowers the cost.

    The cost is the chi-squared distance from the target counts, which weights a stratum inversely to its size.
    """

    def __init__(self, entries: np.ndarray, defaults: np.ndarray, counts: np.ndarray, fractions: np.ndarray) -> None:
        """`entries` has one row (group index, stratum index, row count) per group and stratum, sorted by group."""
        self._groups, self._strata, self._row_counts = entries.T
        self._starts = np.searchsorted(self._groups, np.arange(len(defaults) + 1))
        self.split_indices, self.counts = defaults.copy(), counts.copy()
        self._is_enabled = fractions > 0
        self._target_counts = targets = counts.sum(axis=1, keepdims=True) * fractions
        self._weights = np.divide(1, targets, out=np.zeros_like(targets), where=targets > 0)

    def minimize_cost(self, fill_empty: bool) -> None:
        for _ in range(_MAX_MOVES):
            move_costs = self._compute_move_costs()
            group, split = np.unravel_index(move_costs.argmin(), move_costs.shape)
            if move_costs[group, split] < -1e-9:
                self._move_group(group, split)
            elif len(self.split_indices) > _MAX_GROUPS_FOR_SWAPS or not self._swap_best_pair(move_costs):
                break
        sizes = np.bincount(self._groups, self._row_counts)
        for split in np.flatnonzero(self._is_enabled & (self.counts.sum(axis=0) == 0) & fill_empty):
            is_movable = sizes < self.counts.sum(axis=0)[self.split_indices]
            if is_movable.any():
                self._move_group(np.where(is_movable, self._compute_move_costs()[:, split], np.inf).argmin(), split)

    def _compute_move_costs(self) -> np.ndarray:
        """Return the change in cost of moving each group (rows) to each split (columns)."""
        excess, weights = (self.counts - self._target_counts)[self._strata], self._weights[self._strata]
        sizes, current_splits = self._row_counts[:, None], self.split_indices[self._groups][:, None]
        removal_costs = np.take_along_axis(weights * sizes * (sizes - 2 * excess), current_splits, axis=1)
        move_costs = np.add.reduceat(weights * sizes * (sizes + 2 * excess) + removal_costs, self._starts[:-1])
        move_costs[:, ~self._is_enabled] = np.inf
        move_costs[np.arange(len(move_costs)), self.split_indices] = np.inf
        return move_costs

    def _swap_best_pair(self, move_costs: np.ndarray) -> bool:
        strata, columns = np.unique(self._strata, return_inverse=True)
        dense = np.zeros((len(self.split_indices), len(strata)))
        dense[self._groups, columns] = self._row_counts
        overlaps = 2 * (dense * self._weights[strata].T[self.split_indices]) @ dense.T
        one_way_costs = move_costs[:, self.split_indices] - overlaps
        swap_costs = one_way_costs + one_way_costs.T
        first, second = np.unravel_index(swap_costs.argmin(), swap_costs.shape)
        if swap_costs[first, second] >= -1e-9:
            return False
        first_split = self.split_indices[first]
        self._move_group(first, self.split_indices[second])
        self._move_group(second, first_split)
        return True

    def _move_group(self, group: np.intp, split: np.intp) -> None:
        entries = slice(self._starts[group], self._starts[group + 1])
        self.counts[self._strata[entries], self.split_indices[group]] -= self._row_counts[entries]
        self.counts[self._strata[entries], split] += self._row_counts[entries]
        self.split_indices[group] = split
