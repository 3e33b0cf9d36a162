"""Column roles that a recipe implies and that affect how a source is read."""

from lakeprep.core.values import ColumnFormat, IdentifierRole
from lakeprep.recipe.schema import Recipe
from lakeprep.recipe.tokens import find_words
from lakeprep.steps import Step
from lakeprep.steps.encoding import Encoder, Recode
from lakeprep.steps.imputation import Impute


def find_identifiers(recipe: Recipe, source: str, previous_types: dict[str, ColumnFormat]) -> dict[str, IdentifierRole]:
    """Return the columns of `source` whose values must stay distinct: keys, groups and categories."""
    keys = [*recipe.sources[source].key, *_expand_source_names(recipe.split.group, source)]
    if source == recipe.base_source:
        keys += recipe.key
    for index, join in enumerate(joins := recipe.all_joins):
        if join.source == source:
            keys += join.by.values()
        elif source in (recipe.base_source, *(other.source for other in joins[:index])):
            keys += _expand_source_names(list(join.by), source)
    categories: list[str] = []
    named_earlier: set[str] = set()
    for step in (step for step in recipe.steps if isinstance(step, Step)):
        if isinstance(step, Recode) and step.source == source:
            keys += [step.by] if step.by else step.get_named_columns()
        if isinstance(step, Encoder):  # after another step, such as discretize, its input is that step's output
            categories += [name for name in step.get_named_columns() if name not in named_earlier]
        if isinstance(step, Impute) and step.by and step.by not in named_earlier:
            categories.append(step.by)
        named_earlier.update(step.get_named_columns())
    roles: dict[str, IdentifierRole] = dict.fromkeys(_expand_source_names(categories, source), "category")
    roles |= {name: "encoded key" if name in roles else "key" for name in keys}
    for name, column_format in previous_types.items():
        if name in roles and column_format.type == "number":
            if recipe.reuse:  # fitted parameters require the original types
                del roles[name]
            elif column_format.trimmed:  # a text file's numbers stay numeric unless two distinct values collide
                roles[name] = "category"
    return roles


def find_unused_columns(recipe: Recipe, source: str, base_columns: set[str]) -> frozenset[str]:
    """Return the columns of `source` that the recipe names only in order to drop them."""
    stored = recipe.model_dump(mode="json", exclude_unset=True, exclude={"report", "drift"})
    stored["steps"] = [step for step in stored.get("steps", []) if "drop" not in step]
    rules = ("compute", "where", "key", "dedupe")
    stored["sources"] = [list(map(options.get, rules)) for options in stored["sources"].values()]
    words = find_words(list(stored.values()))
    dropped = [name for name in recipe.dropped_columns if name not in base_columns]
    return frozenset(name for name in _expand_source_names(dropped, source) if name.lower() not in words)


def _expand_source_names(names: list[str], source: str) -> list[str]:
    """Return `names` with and without the `source` prefix that a join adds on a name collision."""
    return [name.removeprefix(f"{source}_") for name in names] + names
