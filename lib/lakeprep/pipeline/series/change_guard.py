"""Stops a run whose data differs from the published run's by more than `change_limits` allows."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from lakeprep.engine.dataframes import EXPECTED_REASONS, UNDERSAMPLED_REASON
from lakeprep.errors import DataError
from lakeprep.execution.input_counts import InputCounts
from lakeprep.fitted.operations.missing import Fill
from lakeprep.fitted.operations.structural import RowFilter
from lakeprep.fitted.state import State
from lakeprep.pipeline.integration.input_table import InputTable
from lakeprep.pipeline.integration.join_columns import format_join_path
from lakeprep.pipeline.series.recipe_diff import RecipeDiff
from lakeprep.pipeline.summary import Summary
from lakeprep.recipe.schema import ROW_RULES, Recipe
from lakeprep.recipe.tokens import find_words
from lakeprep.sources.text.names import normalize_name
from lakeprep.storage.run_records import RunRecord

_MAX_REPORTED_VIOLATIONS = 20


class _RowCounts(NamedTuple):
    read_count: int
    usable_count: int  # before balancing
    rejected_fraction: float  # of the rows that no `where`, dedupe or calendar rule removed

    @classmethod
    def from_summary(cls, rows: dict[str, Any], snapshots: dict[str, int] | None) -> _RowCounts:
        reasons, synthetic_count = rows["set_aside"], rows.get("added", 0) - (snapshots["added"] if snapshots else 0)
        usable_count = rows["published"] - synthetic_count + reasons.get(UNDERSAMPLED_REASON, 0)
        rejected_count = sum(map(reasons.get, reasons.keys() - EXPECTED_REASONS))
        return cls(rows["read"], usable_count, rejected_count / max(rejected_count + usable_count, 1))


class ChangeGuard:
    """Applies the recipe's `change_limits`, except to changes that an edit of the recipe explains."""

    def __init__(self, recipe: Recipe, published: RunRecord, summary: Summary, accept_changes: bool) -> None:
        self._recipe, self._limits, self._published = recipe, recipe.change_limits, published
        self._summary, self._accept_changes = summary, accept_changes
        self._diff = RecipeDiff(published.recipe, recipe)
        self._state = published.state
        self._used_inputs = self._state.get_required_inputs()

    def check_source(self, name: str, columns: Collection[str]) -> None:
        """Require that source `name` still has the columns that the published run used."""
        present = {*map(normalize_name, columns), *map(normalize_name, self._recipe.sources[name].compute)}
        previous_columns = self._published.parsed_source_types.get(name, {})
        absent = [column for column in previous_columns if normalize_name(column) not in present]
        if absent and self._limits.max_missing_increase < 1:
            required = self._find_required_columns(name, absent)
            violations = [f'sources.{name} has no column "{x}", which the published run used.' for x in required]
            self._report_violations(violations)

    def _find_required_columns(self, source: str, columns: list[str]) -> Iterator[str]:
        previous, recipe = self._diff.previous, self._recipe
        previous_words, current_words = find_words(previous), find_words(self._diff.current)
        options = previous["sources"].get(source, {})
        row_rules = [previous.get(name) for name in ROW_RULES]
        row_words = find_words([*row_rules, *map(options.get, ("compute", "where", "key", "dedupe"))])
        uses_all_columns = not recipe.sources[source].columns and (
            source == recipe.base_source
            or any(join.source == source and not (join.columns or join.aggregate) for join in recipe.joins)
        )
        for column in columns:
            renamed, word = f"{source}_{column}", column.lower()
            was_used = (renamed if renamed in self._state.inputs else column) in self._used_inputs
            is_expected = word in current_words or (uses_all_columns and word not in previous_words)
            if (was_used or word in row_words) and is_expected:
                yield column

    def find_compared_inputs(self, input_table: InputTable) -> set[str]:
        """Return the published run's used inputs that the recipe still produces in the same way."""
        if not self._diff.has_same_base_rules() or not self._diff.has_same("balance"):
            return set()
        names = set(input_table.base_columns)
        for index, join in enumerate(input_table.joins):
            if self._diff.find_previous_join(index) is not None:
                names.update(join.added_columns)
        computed = {*self._recipe.compute, *self._diff.previous.get("compute", {})}
        has_same_computed = self._diff.has_same("compute", "joins")
        names = names | computed if has_same_computed else names - computed
        return (names & self._used_inputs.keys()) - self._recipe.dropped_columns

    def check_counts(self, state: State, compared: Collection[str], counts: InputCounts) -> None:
        """Compare the summary's rows and joins, the classes, and the `compared` inputs."""
        operations = [*state.operations, *self._state.operations]
        has_row_filter = any(isinstance(operation, RowFilter) for operation in operations)
        has_same_rows = self._diff.has_same_row_selection()
        has_same_rows &= not has_row_filter or self._diff.has_same("steps")
        violations = [*self._check_rows(has_same_rows), *self._check_missing_fractions(compared, counts)]
        if has_same_rows:
            violations += self._check_classes(counts)
        self._report_violations([*violations, *self._check_joins()])

    def _check_rows(self, has_same_rows: bool) -> Iterator[str]:
        published = self._published.parsed_summary
        previous = _RowCounts.from_summary(published["rows"], published.get("snapshots"))
        current, limit = (
            _RowCounts.from_summary(self._summary.rows, self._summary.snapshots),
            self._limits.max_row_decrease,
        )
        has_source_shrunk = self._diff.has_same_base_extent() and current.read_count < (1 - limit) * previous.read_count
        before, after = previous.usable_count, current.usable_count
        if after < (1 - limit) * before and (has_same_rows or has_source_shrunk):
            yield f"The row count fell from {before:,} to {after:,}, and max_row_decrease is {limit:g}."
        limit = self._limits.max_rejected_increase
        if has_same_rows and _is_over_limit(current.rejected_fraction - previous.rejected_fraction, limit):
            yield (
                f"The rejected fraction rose from {previous.rejected_fraction:.1%} to "
                f"{current.rejected_fraction:.1%}, and max_rejected_increase is {limit:g}."
            )

    def _check_missing_fractions(self, compared: Collection[str], counts: InputCounts) -> Iterator[str]:
        limit = self._limits.max_missing_increase
        for name, previous in self._read_missing_fractions().items():
            if name in compared and _is_over_limit(counts.missing_fractions[name] - previous, limit):
                yield (
                    f'The missing fraction of "{name}" rose from {previous:.1%} to '
                    f"{counts.missing_fractions[name]:.1%}, and max_missing_increase is {limit:g}."
                )

    def _read_missing_fractions(self) -> dict[str, float]:
        """Return the recorded fractions. Without a series state, derive them from the fill counts and the baseline."""
        summary = self._published.parsed_summary
        filled_counts, row_count = summary["changes"].get("filled", {}), summary["rows"]["published"]
        fractions = {
            operation.column: filled_counts.get(operation.column, 0) / row_count
            for operation in self._state.operations
            if isinstance(operation, Fill)
        }
        for name, histogram in (self._state.baseline or {}).items():
            fractions[name] = histogram.missing / (histogram.missing + sum(histogram.counts))
        return self._published.series.missing_fractions or fractions

    def _check_classes(self, counts: InputCounts) -> Iterator[str]:
        previous, target = self._read_class_counts(), self._recipe.target or ""
        if not previous or not counts.class_counts or target != self._diff.previous.get("target"):
            return
        previous_total, current_total = sum(previous.values()), sum(counts.class_counts.values())
        for name, count in previous.items():
            # The probability that all of a class's rows are in the published table, if both tables are pooled.
            probability = (previous_total / (previous_total + current_total)) ** count
            if name not in counts.class_counts and probability < self._limits.min_class_loss_probability:
                yield (
                    f'The class "{self._recipe.private_columns.redact_value(target, name)}" of "{target}" '
                    f"had {count:,} of {previous_total:,} rows, and now has 0 of {current_total:,}."
                )

    def _read_class_counts(self) -> dict[str, int]:
        """Return the recorded counts. Without a series state, use the strata if only the target is stratified."""
        summary = self._published.parsed_summary
        if "series" in summary:
            return self._published.series.class_counts
        is_by_target = self._diff.previous.get("split", {}).get("stratify") == [{"column": self._recipe.target}]
        strata = summary["strata"] if is_by_target else []
        return {stratum["stratum"].removesuffix(".0"): sum(stratum["rows"].values()) for stratum in strata}

    def _check_joins(self) -> Iterator[str]:
        limit = self._limits.max_match_decrease
        for index, join in enumerate(self._summary.joins if self._diff.has_same_base_rules() else []):
            if (previous_index := self._diff.find_previous_join(index)) is None:
                continue
            previous_join = self._published.parsed_summary["joins"][previous_index]
            previous, current = (counts["matched"] / max(counts["rows"], 1) for counts in (previous_join, join))
            if _is_over_limit(previous - current, limit * previous):
                config_path = format_join_path(index, self._recipe.all_joins[index])
                yield (
                    f"The match rate of {config_path} fell from {previous:.1%} to "
                    f"{current:.1%}, and max_match_decrease is {limit:g}."
                )

    def _report_violations(self, violations: list[str]) -> None:
        if self._accept_changes:
            self._summary.accepted_changes += violations
        elif violations:
            lines = violations[:_MAX_REPORTED_VIOLATIONS]
            lines += [f"And {len(violations) - len(lines):,} more."] * (len(violations) > len(lines))
            raise DataError(
                f"change_limits: the data falls short of the published run {self._published.run_id}, so "
                "nothing was published.\n"
                + "".join(f"  {line}\n" for line in lines)
                + "Check the sources. If the change is intended, run once with --accept-changes "
                "(accept_changes=True), or raise the limit."
            )


def _is_over_limit(difference: float, limit: float) -> bool:
    """A difference of fractions that equals the limit, apart from rounding, is within it."""
    return difference > limit + 1e-12
