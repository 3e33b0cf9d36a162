"""Detects edits of a recipe, ignoring changes in the values of its placeholders."""

import json
import re
from typing import Any

from lakeprep.recipe.reader import PLACEHOLDER
from lakeprep.recipe.schema import Recipe

StoredRecipe = dict[str, Any]

# A source's location does not determine which of its rows the user intends to keep.
_LOCATION_OPTIONS = ("path", "table", "version", "format", "jdbc", "stack")
_EXTENT_OPTIONS = ("query", "sheet", "jdbc_query")


class RecipeDiff:
    """Compares the published run's stored recipe with the current one."""

    def __init__(self, stored_json: str, recipe: Recipe) -> None:
        self.previous: StoredRecipe = json.loads(stored_json)
        self.current = recipe.serialize_redacted()
        self._patterns = {
            recipe.secrets.redact_value(text): ".*".join(map(re.escape, PLACEHOLDER.split(template)[::3]))
            for text, template in recipe.templates.items()
        }

    def has_same(self, *sections: str) -> bool:
        return all(self._is_equal(self.previous.get(name), self.current.get(name)) for name in sections)

    def has_same_base_rules(self) -> bool:
        """Whether the base table's rows are read, filtered and deduplicated as before."""
        rules = (_get_source_rules(_get_base_source(recipe)) for recipe in (self.previous, self.current))
        grids = (_omit_options(recipe.get("snapshots"), "start", "end") for recipe in (self.previous, self.current))
        return self._is_equal(*rules) and self._is_equal(*grids) and self.has_same("where", "key", "dedupe")

    def find_changed_features(self) -> list[str]:
        """Return the sections that would now compute other values for the inputs of the published run."""

        def get_definitions(recipe: StoredRecipe) -> dict[str, Any]:
            joins = [join | {"as_of": _omit_options(join.get("as_of"), "at")} for join in recipe.get("joins", [])]
            used_names = [next(iter(recipe["sources"])), *(join["source"] for join in joins)]
            definitions = {f"sources.{x}.compute": recipe["sources"][x].get("compute") for x in used_names}
            return definitions | {"joins": joins, **{x: recipe.get(x) for x in ("key", "compute", "timezone")}}

        previous, current = map(get_definitions, (self.previous, self.current))
        return [name for name in previous | current if not self._is_equal(previous.get(name), current.get(name))]

    def has_same_base_extent(self) -> bool:
        """Whether the base source is read with the same query, sheet and number of parts."""
        return self._is_equal(*(_get_extent(_get_base_source(x)) for x in (self.previous, self.current)))

    def has_same_row_selection(self) -> bool:
        """Whether the same rows are kept, before the steps run."""

        def get_selection(recipe: StoredRecipe) -> list[Any]:
            split = recipe.get("split", {})
            inner_joins = [join for join in _get_join_rules(recipe) if join.get("how") == "inner"]
            label = _omit_options(recipe.get("label"), "complete_until")
            return [recipe.get("target"), label, *map(split.get, ("group", "column", "gap")), inner_joins]

        return self.has_same_base_rules() and self._is_equal(*map(get_selection, (self.previous, self.current)))

    def find_previous_join(self, index: int) -> int | None:
        """Return the index that join `index` had in the published run, or None if it is new or edited."""
        join = _get_join_rules(self.current)[index]
        previous_joins = enumerate(_get_join_rules(self.previous))
        return next((previous_index for previous_index, other in previous_joins if self._is_equal(other, join)), None)

    def _is_equal(self, previous: Any, current: Any) -> bool:
        if isinstance(previous, dict) and isinstance(current, dict):
            return previous.keys() == current.keys() and all(
                self._is_equal(value, current[name]) for name, value in previous.items()
            )
        if isinstance(previous, list) and isinstance(current, list):
            return len(previous) == len(current) and all(map(self._is_equal, previous, current))
        if isinstance(previous, str) and isinstance(current, str) and current in self._patterns:
            return bool(re.fullmatch(self._patterns[current], previous, re.DOTALL))
        return bool(previous == current)


def _get_base_source(recipe: StoredRecipe) -> dict[str, Any]:
    return next(iter(recipe["sources"].values()))


def _get_source_rules(source: dict[str, Any]) -> dict[str, Any]:
    rules = {name: value for name, value in source.items() if name not in _LOCATION_OPTIONS}
    parts = list(map(_get_source_rules, source.get("stack") or []))
    return rules | {"jdbc_query": (source.get("jdbc") or {}).get("query"), "stack": parts}


def _get_extent(source: dict[str, Any]) -> list[Any]:
    rules = _get_source_rules(source)
    return [list(map(part.get, _EXTENT_OPTIONS)) for part in (rules, *rules["stack"])]


def _get_join_rules(recipe: StoredRecipe) -> list[dict[str, Any]]:
    sources, label = recipe["sources"], _omit_options(recipe.get("label"), "complete_until")
    return [
        join | {"source": _get_source_rules(sources.get(join["source"], {})), "name": join["source"]}
        for join in [*recipe.get("joins", []), *filter(None, [label])]
    ]


def _omit_options(section: dict[str, Any] | None, *names: str) -> dict[str, Any]:
    """Omit the options that a schedule changes with every run."""
    return {name: value for name, value in (section or {}).items() if name not in names}
