"""The summary of a run, as stored in its record and in summary.json."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

from lakeprep.columns import format_level
from lakeprep.engine.streams import Changes
from lakeprep.errors import format_list
from lakeprep.execution.input_counts import InputCounts
from lakeprep.fitted.model import Fitted
from lakeprep.fitted.operations.structural import Drop
from lakeprep.fitted.state import State
from lakeprep.pipeline.fitter import FitResult
from lakeprep.pipeline.integration.input_table import InputTable
from lakeprep.pipeline.integration.source_set import Sources
from lakeprep.pipeline.row_counts import RejectedRows, RowCounts
from lakeprep.pipeline.split.splitter import SplitResult
from lakeprep.pipeline.split.stratum_counts import StratumCounts
from lakeprep.pipeline.validation.validator import OutputValidationResult
from lakeprep.recipe.label import LabelJoin
from lakeprep.recipe.schema import Recipe
from lakeprep.recipe.secrets import Secrets
from lakeprep.recipe.split import Split
from lakeprep.storage.series_state import SeriesState

Progress = Callable[[str], None]


@dataclass
class Summary:
    run_id: str
    started_at: str
    output: dict[str, str]
    as_of: str | None = None
    reused: str | None = None  # id of the run whose fitted state was reused
    rows: dict[str, Any] = field(default_factory=dict)
    sources: dict[str, Any] = field(default_factory=dict)
    joins: list[dict[str, Any]] = field(default_factory=list)
    snapshots: dict[str, int] | None = None  # `times`, `rows`, and the part of `rows.added` that is `added` by them
    labels_complete_until: str | None = None
    splits: dict[str, dict[str, Any]] = field(default_factory=dict)
    strata: list[dict[str, Any]] = field(default_factory=list)
    features: list[str] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)
    dropped: dict[str, str] = field(default_factory=dict)
    changes: dict[str, dict[str, int]] = field(default_factory=dict)
    balance: dict[str, Any] = field(default_factory=dict)
    checks: dict[str, Any] = field(default_factory=dict)
    drift: dict[str, Any] | None = None  # from the previous run's training rows
    target_leaks: list[dict[str, Any]] = field(default_factory=list)  # detected by the report
    accepted_changes: list[str] = field(default_factory=list)  # violations that `accept_changes` overrode
    notes: list[str] = field(default_factory=list)
    io: dict[str, dict[str, str | None]] = field(default_factory=dict)  # for "read" and "write": `by` and `reason`
    passes: int = 0
    seconds: dict[str, float] = field(default_factory=dict)
    series: SeriesState = field(default_factory=SeriesState)

    def serialize_redacted(self, secrets: Secrets) -> dict[str, Any]:
        """Return the summary as it is stored and shown. The fields that later runs read back stay intact."""
        fields = asdict(self) | {"series": self.series.model_dump()}
        intact = {name: fields[name] for name in ("run_id", "started_at", "as_of", "reused", "series")}
        output = secrets.select_credentials().redact_value(self.output)
        return {**secrets.redact_value(fields), **intact, "output": output}

    @contextmanager
    def time_stage(self, name: str, progress: Progress | None) -> Iterator[None]:
        if progress:
            progress(name)
        start = time.perf_counter()
        yield
        self.seconds[name] = round(time.perf_counter() - start, 2)

    def add_row_counts(self, counts: RowCounts) -> None:
        self.rows |= {"read": counts.read_count, "added": counts.added_count, "duplicates": counts.duplicate_count}
        self.rows["set_aside"] = counts.rejected_counts

    def add_input_table(self, recipe: Recipe, input_table: InputTable, stratum_counts: StratumCounts) -> None:
        specs, row_count = recipe.all_joins, stratum_counts.joinable_count
        for index, (spec, match_count) in enumerate(zip(specs, stratum_counts.match_counts, strict=True)):
            name = spec.source
            if isinstance(spec, LabelJoin):
                name = f"{name} (label)"
            elif sum(other.source == name for other in recipe.joins) > 1:
                name = f"{name} (joins[{index}])"
            self.joins.append({"source": spec.source, "name": name, "matched": match_count, "rows": row_count})
            self.notes += input_table.joins[index].notes
        self.snapshots = input_table.snapshots.to_summary() if input_table.snapshots else None
        if complete_until := input_table.labels_complete_until:
            self.labels_complete_until = complete_until.isoformat()
        self.notes += input_table.notes
        if input_table.duplicate_count and recipe.dedupe and not recipe.dedupe.order_by:
            self.notes.append("Dedupe kept an arbitrary row per key. Set dedupe.order_by to choose.")

    def add_sources(self, sources: Sources, rejections: list[RejectedRows]) -> None:
        """Add each source's version and notes, and the `rejections` of the sources other than the base."""
        for name, read_result in sources.read_results.items():
            self.notes += read_result.notes
            self.sources[name] = {"version": read_result.version}
        for rows in rejections:
            counts = {"duplicates": sources.duplicate_counts[rows.source], "set_aside": dict(rows.counts.most_common())}
            self.sources[rows.source] |= counts

    def add_io(self, sources: Sources, fit: FitResult, write_blocker: str | None) -> None:
        """Record whether pyarrow or the engine read the base source's columns and wrote the table, and why."""
        read_blocker = sources.read_results[sources.recipe.base_source].fetch_blocker
        fetched = fit.batches.projection.select_inputs(fit.state.get_used_inputs(), fit.batches.dataframe.columns)
        if not read_blocker and not fetched:
            read_blocker = "few columns are unmodified, or the rows were staged"
        for action, blocker in (("read", read_blocker), ("write", write_blocker)):
            self.io[action] = {"by": sources.context.engine.name if blocker else "pyarrow", "reason": blocker}

    def add_strata(self, splits: SplitResult, split: Split, private: set[str]) -> None:
        """Add the row counts per stratum. Strata are numbered if their labels would expose a `private` column."""
        is_private = any(stratifier.column in private and not stratifier.edges for stratifier in split.stratify)
        target_fractions = {} if split.method == "time" else split.normalized_fractions
        self.splits = {name: {"wanted_share": target_fractions.get(name)} for name in split.names}
        self.rows["new_to_ledger"], self.series.hash_types = splits.new_row_count, splits.hashed_rows.hash_types
        for name, counts in sorted(splits.counts.items()) if split.stratify else []:
            label = f"stratum {len(self.strata) + 1}" if is_private else name
            row_counts = dict(zip(splits.names, counts, strict=True))
            fractions = {split_name: round(count / sum(counts), 6) for split_name, count in row_counts.items()}
            self.strata.append({"stratum": label, "rows": row_counts, "shares": fractions})
        required = [name for name, fraction in target_fractions.items() if fraction]
        if undersized := [x["stratum"] for x in self.strata if not all(x["rows"][name] for name in required)]:
            self.notes.append(f"Too small to reach every split: the strata {format_list(undersized)}.")

    def add_fit(self, fit: FitResult) -> None:
        state, self.passes = fit.state, len(fit.passes)
        self.series.label_codes = {format_level(label): code for code, label in enumerate(Fitted(state).labels or [])}
        self.notes += fit.table.notes
        self.features = [output.name for output in state.outputs if output.role == "feature"]
        self.renamed = {output.column: output.name for output in state.outputs if output.column != output.name}
        self.dropped = {drop.column: drop.reason for drop in state.operations if isinstance(drop, Drop)}

    def add_input_counts(self, state: State, counts: InputCounts) -> None:
        self.series.missing_fractions = {name: counts.missing_fractions[name] for name in state.get_required_inputs()}
        self.series.class_counts = counts.class_counts or {}

    def add_checks(self, result: OutputValidationResult) -> None:
        self.changes = group_changes_by_kind(result.changes)
        self.rows["published"] = sum(result.split_row_counts.values())
        for name, split_summary in self.splits.items():
            split_summary["rows"] = result.split_row_counts[name]
        self.checks = {"passed": result.passed_count, "failed": result.failures, "warnings": result.warnings}


def group_changes_by_kind(changes: Changes) -> dict[str, dict[str, int]]:
    """Return the number of changed values by kind of change and by column."""
    counts_by_kind: dict[str, Counter[str]] = {}
    for change, count in (+changes).items():
        counts_by_kind.setdefault(change.kind, Counter())[change.column] += count
    return {kind: dict(columns) for kind, columns in counts_by_kind.items()}
