"""Formats the generated recipe as commented YAML."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from lakeprep.columns import CATEGORICAL, DATETIME
from lakeprep.commands.init.read_options import InferredOptions
from lakeprep.commands.init.source_profile import MIN_ROWS_TO_SPLIT, SourceProfile
from lakeprep.commands.init.step_selection import format_steps, is_reference
from lakeprep.commands.init.yaml_format import append_comment, format_comment, format_flow_value
from lakeprep.engine.sql import quote_name
from lakeprep.errors import format_list
from lakeprep.recipe.secrets import Secrets
from lakeprep.recipe.sources import Source

_MIN_LARGEST_CLASS_SIZE = 20  # so that every split gets rows of that class
_IMBALANCE_THRESHOLD = 0.1


def format_recipe(inferred: InferredOptions, profile: SourceProfile, preset: str, secrets: Secrets) -> str:
    name = _derive_source_name(inferred.source)
    header = f"A first recipe for a table of {profile.row_count:,} x {len(profile.columns):,}. Read it, then:"
    sections = [
        [*format_comment(header), "#   lakeprep run THIS_FILE"],
        ["sources:", f"  {format_flow_value(name)}:", *_format_source(inferred, profile, secrets)],
        _format_key(inferred.source, profile),
        _format_target(profile),
        _format_split(profile),
        ["steps:", *format_steps(profile, preset)],
        ["# A relative path starts at this file's directory.", f"output: {format_flow_value({'path': f'out/{name}'})}"],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections) + "\n"


def _derive_source_name(source: Source) -> str:
    stem = PurePosixPath(source.path[0]).name.partition(".")[0] if source.path else ""
    return re.sub(r"\W+", "_", stem or (source.table or "").rpartition(".")[2]).strip("_") or "rows"


def _serialize_source(source: Source, secrets: Secrets) -> dict[str, Any]:
    options = source.model_dump(mode="json", exclude_defaults=True, exclude={"key", "dedupe", "stack"})
    if source.stack:
        options["stack"] = [_serialize_source(part, secrets) for part in source.stack]
    if source.dataframe is not None:
        options = {"path": "${input}", **options}
    if source.jdbc:
        password = {"password": "${env:DATABASE_PASSWORD}"} if source.jdbc.password else {}
        unredacted = {name: options["jdbc"][name] for name in ("table", "query", "user") if name in options["jdbc"]}
        options["jdbc"] = secrets.redact_value(options["jdbc"]) | unredacted | password
    return options | ({"path": source.path[0]} if source.path and len(source.path) == 1 else {})


def _format_source(inferred: InferredOptions, profile: SourceProfile, secrets: Secrets) -> Iterator[str]:
    source = inferred.source
    if source.dataframe is not None:
        yield from format_comment("The rows were a DataFrame. Save them, and pass --param input=PATH.", 4)
    options = _serialize_source(source, secrets)
    if (target := profile.target) and (sentinels := profile.columns[target].sentinels):
        yield from format_comment(f"In the target, {sentinels.format_values()} looks like a missing-value code.", 4)
        value = f"({source.compute[target]})" if target in source.compute else quote_name(target)
        nullified = f"IF({value} IN ({sentinels.format_values()}), NULL, {value})"
        options = {"compute": {}} | options | {"compute": source.compute | {target: nullified}}
    for option, value in options.items():
        if option not in ("types", "null_values"):
            yield f"    {option}: {format_flow_value(value)}"
    for note in inferred.notes:
        yield from format_comment(note, 4)
    if inferred.null_values:
        yield "    null_values:"
        comments = inferred.null_values
        yield from append_comment((f"      - {format_flow_value(token)}", comments[token]) for token in comments)
    if source.types:
        yield from format_comment("Inferred types. A row with a value of another type is rejected.", 4)
        yield "    types:"
        names = dict.fromkeys([*(name for name in profile.columns if name in source.types), *source.types])
        yield from append_comment(
            (f"      {format_flow_value(x)}: {source.types[x]}", inferred.types[x]) for x in names
        )


def _format_key(source: Source, profile: SourceProfile) -> Iterator[str]:
    if not profile.key:
        yield from format_comment(
            "No column looks like a key, so rows are identified by their content, and equal rows share a split. "
            "With a key, a corrected row keeps its split, and predictions can be joined back."
        )
        yield "# key: [COLUMN]"
        return
    reason = "It looks like an identifier and is unique. Check that a row's value never changes."
    yield from format_comment("As given." if source.key else reason)
    yield f"key: {format_flow_value(profile.key)}"
    if source.dedupe:
        yield f"dedupe: {format_flow_value(source.dedupe.model_dump())}"


def _format_target(profile: SourceProfile) -> Iterator[str]:
    if not profile.target:
        yield from format_comment("Name the column to predict, or pass --target. Until then it counts as a feature.")
        yield "# target: COLUMN"
        return
    if profile.classes is None:
        yield from format_comment("A regression target, kept in its original units.")
    else:
        min_fraction = min(profile.classes.values()) / profile.row_count
        encoding = " They become codes from 0." * (profile.columns[profile.target].type in CATEGORICAL)
        summary = f"{len(profile.classes):,} classes; the rarest has {100 * min_fraction:.3g}% of the rows.{encoding}"
        yield from format_comment(summary if len(profile.classes) > 1 else "Only one class: no model can be trained.")
    yield f"target: {format_flow_value(profile.target)}"
    if profile.classes and min(profile.classes.values()) < _IMBALANCE_THRESHOLD * max(profile.classes.values()):
        yield from format_comment("To give the rare classes more weight in training:")
        yield "# balance: {method: weights}"


def _format_split(profile: SourceProfile) -> Iterator[str]:
    has_large_class = profile.classes is None or max(profile.classes.values()) >= _MIN_LARGEST_CLASS_SIZE
    yield "split:"
    if profile.distinct_row_count < MIN_ROWS_TO_SPLIT or not has_large_class:
        subject = "distinct rows" if profile.distinct_row_count < MIN_ROWS_TO_SPLIT else "rows of each class"
        yield from format_comment(f"There are too few {subject} for a holdout split, so all are for training.", 2)
        yield "  fractions: {train: 1}"
        return
    yield "  fractions: {train: 0.8, validation: 0.1, test: 0.1}"
    if profile.classes:
        yield f"  stratify: {format_flow_value([profile.target])}  # preserves the class proportions in each split"
    if profile.group:
        reason = "Rows with the same id share a label, so they stay in one split and the id is not a feature."
        yield from format_comment(f"{reason} A model is then scored on unseen ids.", 2)
        yield f"  group: {format_flow_value(profile.group)}"
    elif references := [column.name for column in profile.features if is_reference(column)]:
        yield from format_comment("To score a model on ids that it has not seen, group the rows by id:", 2)
        yield f"  # group: {format_flow_value(references[:1])}"
    if names := [column.name for column in profile.features if column.type in DATETIME]:
        yield from format_comment(f"For forecasting, use method: time on {format_list(names, 3)}.", 2)
