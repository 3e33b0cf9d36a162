"""Selects the recipe's `steps`. Steps that name columns precede the preset, which may drop any column."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from lakeprep.columns import CATEGORICAL, DATETIME, NUMERIC
from lakeprep.commands.init.content import Content
from lakeprep.commands.init.source_profile import ColumnProfile, SourceProfile
from lakeprep.commands.init.yaml_format import append_comment, format_comment, format_flow_value
from lakeprep.errors import format_list
from lakeprep.steps.identifiers import is_named_like_aggregate, is_named_like_id, is_named_like_identifier

_MAX_ONE_HOT_LEVELS, _MAX_ORDINAL_LEVELS, _MAX_STORED_LEVELS = 30, 250, 50_000
_MAX_CLASSES = 10  # target_encode makes a column for each
_LOW_CARDINALITY_THRESHOLD = 10
_MAX_DISTINCT_FRACTION, _MAX_MISSING_FRACTION = 0.5, 0.3
_MAX_TEXT_DIMENSIONS, _MAX_NGRAM_DIMENSIONS, _ROWS_PER_DIMENSION = 100, 16, 40
_PRESETS = {
    "numeric": "For linear models, neighbours and networks: splits dates into parts, imputes missing values, "
    "caps outliers and scales. With a target, it adds the splines and interactions that help on the training rows.",
    "trees": "For forests and boosting: splits dates into parts and imputes missing values. Trees need no scaling.",
    "categorical": "For naive Bayes and association rules: splits dates into parts, imputes missing values "
    "and cuts numbers into five bins.",
}
_ENCODINGS: dict[str, tuple[dict[str, Any], str]] = {
    "one_hot": ({"drop": "if_binary"}, "Few categories: a 0/1 column for each, and just one where there are two."),
    "ordinal": ({}, "Trees split on a code as well as on dummies. Give `order` where the categories have one."),
    "target_encode": ({}, "Many categories: each becomes its target mean, computed out of fold."),
    "frequency": ({}, "Many categories: each becomes its relative frequency in the training rows."),
    "hash": ({"one_hot": True}, "Too many categories to store: each is hashed into one of 32 buckets."),
}


def is_reference(column: ColumnProfile) -> bool:
    """Whether `column` looks like a foreign key, such as customer_id in a table of orders."""
    has_id_name = column.type in ("text", "integer") and bool(is_named_like_id(column.name))
    return has_id_name and column.distinct_count > 2


def format_steps(profile: SourceProfile, preset: str) -> Iterator[str]:
    features = profile.features
    if not features:
        yield from format_comment("No feature remains. The recipe runs, but add more rows or columns.", 2)
    if profile.kept_leaks:
        warning = f"Kept, but each predicts the target so well that it may leak it: {format_list(profile.kept_leaks)}."
        yield from format_comment(f"{warning} Drop any that is known only after the outcome.", 2)
    if profile.dropped:
        yield from _format_step("drop", {}, "Of no use to a model, or unsafe in one.", profile.dropped)
    columns_by_range: dict[tuple[float | None, float | None], dict[str, str]] = defaultdict(dict)
    for column in features:
        if sentinels := column.sentinels:
            limits = sentinels.min_valid, sentinels.max_valid
            columns_by_range[limits][column.name] = f"contains {sentinels.format_values()}"
    for limits, columns in columns_by_range.items():
        options = {name: limit for name, limit in zip(("min", "max"), limits, strict=True) if limit is not None}
        yield from _format_step("valid_range", options, "A repeated extreme looks like a missing-value code.", columns)
    flagged = {
        column.name: f"{column.missing_fraction:.1%} missing" if column.missing_fraction else ""
        for column in features
        if column.type in NUMERIC
        and not is_reference(column)
        and not _is_sparse(column)
        and (column.missing_fraction >= 0.01 or column.sentinels)
    }
    if flagged:
        yield from _format_step("flag_missing", {}, "Missingness itself may be predictive.", flagged)
    if profile.correlated and preset == "categorical":  # other models gain from the difference of correlated columns
        names = (x.name for x in features if x.type in NUMERIC and not is_named_like_identifier(x.name))
        reason = "Of correlated columns, keeps the one that predicts the target best on the training rows."
        yield from _format_step("drop_correlated", {}, reason, {x: profile.correlated.get(x, "") for x in names})
    yield from _format_content_steps(profile, preset)
    encoded: dict[str, dict[str, str]] = defaultdict(dict)
    for column in (column for column in features if _is_encodable(column, profile)):
        if (column.type in CATEGORICAL or is_reference(column)) and (step := _select_encoding(column, profile, preset)):
            encoded[step][column.name] = f"{column.distinct_count:,} value{'s' * (column.distinct_count != 1)}"
    if preset == "trees" and _is_target_encodable(profile):
        ordinal = encoded.get("ordinal", {}).items()
        if many := {x: count for x, count in ordinal if profile.columns[x].distinct_count > _LOW_CARDINALITY_THRESHOLD}:
            reason = "Ordered by their target mean, computed out of fold, many categories need few splits."
            yield from _format_step("target_encode", {"keep": True}, reason, many)
    for step, (options, reason) in _ENCODINGS.items():
        if step in encoded:
            yield from _format_step(step, options, reason, encoded[step])
    integers = (column for column in features if column.type == "integer" and not is_reference(column))
    codes = [column.name for column in integers if 2 < column.distinct_count <= _LOW_CARDINALITY_THRESHOLD]
    if preset == "numeric" and codes:
        yield from format_comment(f"Low-cardinality integers, kept as numbers: {format_list(codes)}.", 2)
        yield from format_comment("If they are codes without an order, list them in a one_hot step.", 2)
    other_presets = " and ".join(name for name in _PRESETS if name != preset)
    yield from format_comment(f"{_PRESETS[preset]} The other presets are {other_presets}.", 2)
    yield f"  - preset: {preset}"


def _is_encodable(column: ColumnProfile, profile: SourceProfile) -> bool:
    """Whether `column` has levels that repeat, and no earlier step replaces it."""
    is_unique = column.content == "phrases" and column.distinct_count > _MAX_DISTINCT_FRACTION * profile.row_count
    return column.content not in ("free text", "list") and not is_unique and not _is_sparse(column)


def _is_sparse(column: ColumnProfile) -> bool:
    return column.missing_fraction > _MAX_MISSING_FRACTION and not is_named_like_aggregate(column.name)


def _format_content_steps(profile: SourceProfile, preset: str) -> Iterator[str]:
    def select_columns(content: Content) -> list[ColumnProfile]:
        return [column for column in profile.features if column.content == content]

    phrases = select_columns("phrases")
    dimensions = max(2, min(_MAX_TEXT_DIMENSIONS, profile.row_count // _ROWS_PER_DIMENSION))
    ngrams = {"method": "ngrams", "dimensions": min(dimensions, _MAX_NGRAM_DIMENSIONS)}
    steps: list[tuple[str, dict[str, Any], str, list[ColumnProfile]]] = [
        ("multi_hot", {"separator": ",|;"}, "Lists: a 0/1 column for each frequent item.", select_columns("list")),
        (
            "text",
            {"dimensions": dimensions},
            "Free text: the main directions of its words.",
            select_columns("free text"),
        ),
        (
            "text",
            ngrams,
            "Short texts that rarely repeat: similar spellings get similar numbers.",
            [x for x in phrases if not _is_encodable(x, profile)],
        ),
        (
            "text",
            ngrams | {"keep": True},
            "Untidy categories: similar spellings get similar numbers.",
            [x for x in phrases if _is_encodable(x, profile)],
        ),
    ]
    for name, options, reason, columns in steps:
        if columns:
            yield from _format_step(name, options, reason, {x.name: f"{x.distinct_count:,} values" for x in columns})
    by_preset = {
        "Nested, so the preset applies multi_hot or flatten": select_columns("nested"),
        "Mostly missing, so the preset keeps each only if it predicts the target": list(
            filter(_is_sparse, profile.features)
        ),
    }
    if preset == "numeric":
        by_preset["Skewed, so the preset applies power"] = select_columns("skewed")
        by_preset["Periodic, so the preset makes cyclical date_parts"] = [
            x for x in profile.features if x.type in DATETIME
        ]
    for reason, columns in by_preset.items():
        yield from format_comment(f"{reason}: {format_list(x.name for x in columns)}.", 2) if columns else ()


def _select_encoding(column: ColumnProfile, profile: SourceProfile, preset: str) -> str | None:
    if column.distinct_count > _MAX_STORED_LEVELS:
        return "hash"
    if preset == "categorical":
        return "ordinal" if column.type == "integer" else None  # the preset would cut it into bins
    if preset == "trees" and column.distinct_count <= _MAX_ORDINAL_LEVELS:
        return "ordinal"
    if column.distinct_count <= _MAX_ONE_HOT_LEVELS:
        return "one_hot"
    return "target_encode" if _is_target_encodable(profile) else "frequency"


def _is_target_encodable(profile: SourceProfile) -> bool:
    return bool(profile.target) and (profile.classes is None or 2 <= len(profile.classes) <= _MAX_CLASSES)


def _format_step(name: str, options: dict[str, Any], reason: str, columns: dict[str, str]) -> Iterator[str]:
    yield from format_comment(reason, 2)
    yield f"  - {name}:"
    yield from (f"      {option}: {format_flow_value(value)}" for option, value in options.items())
    yield "      columns:"
    yield from append_comment((f"        - {format_flow_value(column)}", columns[column]) for column in columns)
