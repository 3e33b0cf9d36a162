"""The top-level recipe model."""

from collections.abc import Iterator
from typing import Any, Self

from pydantic import BaseModel, Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from lakeprep.core.options import ColumnName, Name, Names, Options, Text, Texts, TimeZone, build_validation_error
from lakeprep.core.privacy import PrivateColumns
from lakeprep.errors import suggest_name
from lakeprep.recipe.balance import Balance
from lakeprep.recipe.change_limits import ChangeLimits
from lakeprep.recipe.drift import DriftLimits
from lakeprep.recipe.joins import Join
from lakeprep.recipe.label import Label
from lakeprep.recipe.report import ReportOptions, ReportSetting
from lakeprep.recipe.secrets import Secrets
from lakeprep.recipe.snapshots import Snapshots
from lakeprep.recipe.sources import Dedupe, Jdbc, Source
from lakeprep.recipe.split import Split
from lakeprep.recipe.steps import Preset, StepEntry
from lakeprep.recipe.times import Timestamp
from lakeprep.steps import Step
from lakeprep.steps.feature_selection import DropColumns, DropIdentifiers

# The sections that select and extend rows before the steps. Spark evaluates them in every pass.
ROW_RULES = ("key", "dedupe", "snapshots", "joins", "compute", "label", "where", "target", "split")


class Output(Options):
    path: Text | None = None
    table: str | None = None
    files: Text | None = None
    keep_days: int = Field(90, ge=7, le=36_500)  # Delta rejects a VACUUM retention under 7 days
    as_of: Timestamp | None = None
    replace_newer: bool = False

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, data: Any) -> Any:
        return {"path": data} if isinstance(data, str) or hasattr(data, "__fspath__") else data

    @model_validator(mode="after")
    def _check_path_or_table(self) -> Self:
        if bool(self.path) == bool(self.table) or bool(self.table) != bool(self.files):
            raise ValueError("give path, or else table and files (a directory accessible to the driver and executors)")
        return self


class Recipe(Options):
    sources: dict[Text, Source] = Field(min_length=1)
    snapshots: Snapshots | None = None
    joins: list[Join] = []
    compute: dict[Text, str] = {}  # after the joins
    label: Label | None = None
    key: Names = []
    dedupe: Dedupe | None = None
    where: str | None = None
    timezone: TimeZone = "UTC"  # of the SQL in `compute`, `where` and `query`
    target: Name | None = None
    encode_target: bool = True
    split: Split = Field(Split(), validate_default=True)
    steps: list[StepEntry] = []
    reuse: Text | None = None
    balance: Balance | None = None
    expectations: Texts = []
    drift: DriftLimits | None = None
    change_limits: ChangeLimits = ChangeLimits()
    report: ReportSetting = True
    output: Output

    _environment: dict[str, str] = PrivateAttr(default_factory=dict)  # resolved ${env:NAME} values
    _templates: dict[str, str] = PrivateAttr(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _default_target_to_label(cls, data: Any) -> Any:
        label = data.get("label") if isinstance(data, dict) else None
        return {"target": label["name"], **data} if isinstance(label, dict) and "name" in label else data

    @field_validator("joins", "label", "steps")
    @classmethod
    def _check_source_names(cls, section: Any, info: ValidationInfo) -> Any:
        lookups = list(info.data.get("sources", ()))[1:]
        entries = {(index,): x for index, x in enumerate(section)} if isinstance(section, list) else {(): section}
        unknown = [
            ((*location, "source"), f'no source after the first is called "{name}". {suggest_name(name, lookups)}')
            for location, entry in entries.items()
            if "sources" in info.data and (name := getattr(entry, "source", None)) and name not in lookups
        ]
        if unknown:
            raise build_validation_error(list(unknown))
        return section

    @field_validator("key")
    @classmethod
    def _add_snapshot_column(cls, key: list[str], info: ValidationInfo) -> list[str]:
        snapshots = info.data.get("snapshots")
        return [*key, snapshots.column] if snapshots and key and snapshots.column not in key else key

    @field_validator("split")
    @classmethod
    def _default_group_to_entity(cls, split: Split, info: ValidationInfo) -> Split:
        """An entity's rows have overlapping windows, so by default they share a split and a fold."""
        label: Any = info.data.get("label")
        snapshots: Any = info.data.get("snapshots")
        if (
            not (label or snapshots)
            or "group" in split.model_fields_set
            or (split.method == "time" and not split.folds)
        ):
            return split
        entity = list(label.by) if label else [name for name in info.data.get("key", ()) if name != snapshots.column]
        return split.model_copy(update={"group": entity})

    @model_validator(mode="after")
    def _check_point_in_time(self) -> Self:
        if self.snapshots and not self.key:
            raise ValueError(f"snapshots needs a key, such as [customer_id, {self.snapshots.column}]")
        if not (label := self.label):
            return self
        if self.target != label.name:
            raise ValueError(f'label "{label.name}" is the target. Remove target')
        for index, join in enumerate(self.joins):
            if join.source == label.source and join.as_of and join.as_of.inclusive and not label.as_of.inclusive:
                raise ValueError(
                    f"joins[{index}] is inclusive, so its features would see the first event of the label window. "
                    "Remove inclusive, or set it in label.as_of too"
                )
        return self

    @model_validator(mode="after")
    def _check_column_roles(self) -> Self:
        name, base = next(iter(self.sources.items()))
        if base.key:
            raise ValueError(f'"{name}" is the base table, so its key and dedupe go at the top of the recipe')
        if self.dedupe and not self.key:
            raise ValueError("dedupe needs a key")
        if self.balance and not self.target:
            raise ValueError("balance needs a target")
        if self.target in (*self.key, *self.split.group):
            raise ValueError(f'"{self.target}" is the target, so it cannot be part of the key or the group')
        return self

    @property
    def column_names(self) -> set[str]:
        """Every column that the recipe names."""
        nodes = list(_walk_values(self))
        step_columns = (name for node in nodes if isinstance(node, Step) for name in node.get_named_columns())
        return {str(node) for node in nodes if isinstance(node, ColumnName)}.union(step_columns)

    @property
    def templates(self) -> dict[str, str]:
        """Maps a resolved string to its original text with placeholders."""
        return self._templates

    @property
    def dropped_columns(self) -> frozenset[str]:
        drops = (step for step in self.steps if isinstance(step, DropColumns))
        return frozenset(name for step in drops for name in step.get_named_columns() if name not in step.exclude)

    @property
    def hidden_columns(self) -> frozenset[str]:
        return frozenset(self.report.hide if isinstance(self.report, ReportOptions) else ())

    @property
    def base_source(self) -> str:
        return next(iter(self.sources))

    @property
    def all_joins(self) -> list[Join]:
        """`joins`, and then the label as a join."""
        return [*self.joins, *([self.label.to_join()] if self.label else [])]

    @property
    def identifier_columns(self) -> frozenset[str]:
        return frozenset([*self.key, *self.split.group])

    @property
    def private_columns(self) -> PrivateColumns:
        names = self.dropped_columns | self.hidden_columns
        # A join prefixes a source's column on a name collision.
        source_names = {name.removeprefix(f"{source}_") for name in names for source in self.sources}
        parts: list[Source | Join] = [*self.sources.values(), *self.joins]
        return PrivateColumns(
            names | source_names,
            has_selector=any(isinstance(step, DropColumns) and isinstance(step.columns, str) for step in self.steps),
            has_unnamed=any(isinstance(step, DropIdentifiers | Preset) for step in self.steps)
            or any(part.columns for part in parts),
        )

    def serialize_redacted(self) -> dict[str, Any]:
        """Return the recipe as stored in a run record, with secrets redacted."""
        return dict(self.secrets.redact_value(self.model_dump(mode="json", exclude_unset=True)))

    @property
    def secrets(self) -> Secrets:
        return Secrets(self._environment, [node for node in _walk_values(self) if isinstance(node, Jdbc)])


def _walk_values(value: Any) -> Iterator[Any]:
    yield value
    if isinstance(value, BaseModel):
        value = [getattr(value, name) for name in type(value).model_fields]
    elif isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        for item in value:
            yield from _walk_values(item)
