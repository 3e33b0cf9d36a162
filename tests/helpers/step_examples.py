"""At least one example per step, and the input rows of the contract tests."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import pyarrow as pa

# A key starts with the name of its step.
EXAMPLES = {
    "drop": "[drop: {columns: [x, city]}]",
    "drop_sparse": "[drop_sparse: {max_missing: 0.3}]",
    "drop_constant": "[drop_constant]",
    "drop_identifiers": "[drop_identifiers: {threshold: 0.9}]",
    "drop_correlated": "[drop_correlated: {threshold: 0.9}]",
    "drop_rows": "[drop_rows: {columns: [x, city]}]",
    "valid_range": """
        - valid_range: {columns: [x, count], min: 1, max: 5}
        - valid_range: {columns: [city], allowed: [Oslo, "O'Hara"]}
        - valid_range: {columns: [level], allowed: [0, 2]}
        - impute: {columns: [count, city, level], value: 7}""",
    "flag_missing": "[flag_missing]",
    "impute": "[impute]",
    "impute mean": "[impute: {strategy: mean}]",
    "impute by": """
        - impute: {columns: [x, size, member, level], by: city}
        - impute: {columns: [count], strategy: mean, by: city}
        - impute: {columns: [half], strategy: mode, by: city}""",
    "impute linear": "[impute: {columns: [x, count], strategy: linear, using: [x, twice, member]}]",
    "impute knn": """
        - impute:
            columns: [x, count, half, never, city, member, product]
            strategy: knn
            using: [x, twice, level]
            reference_rows: 300""",
    "outliers lof": """
        - outliers: {columns: [x, twice, count, seven, never], method: lof, share: 0.1}
        - outliers: {columns: [count, level], method: knn, k: 3, threshold: 0.2, action: nullify}""",
    "cap": "[cap: {columns: [x, count], lower: 0.1, upper: 0.9}, cap: {exclude: [x, count]}, scale]",
    "outliers": """
        - outliers: {columns: [x], method: sigma, factor: 1}
        - outliers: {columns: [count], method: iqr, factor: 0.5, action: nullify}
        - outliers: {columns: [twice], method: quantile, action: exclude}""",
    "scale": """
        - scale: {columns: [x, member, seven, never], method: minmax}
        - scale: {columns: [count], method: robust}""",
    "normalize": """
        - normalize: {columns: [x, count]}
        - normalize: {columns: [twice, member], norm: l1}
        - normalize: {columns: [level, half], norm: max}""",
    "derive": """
        - derive: {name: ratio, expression: x / count}
        - derive: {name: x, expression: "log1p(abs(-x)) + sqrt(half) * (count >= 3) - log(level) ** 2"}
        - derive: {name: huge, expression: exp(count * 200) + member}""",
    "date_parts": """
        - date_parts:
            parts: [year, quarter, month, week, day, day_of_year, day_of_week, hour, minute, is_weekend]
            timezone: Europe/London
            keep: true""",
    "discretize": """
        - discretize: {columns: [x], edges: [0, 2.5], labels: [low, mid, high]}
        - discretize: {columns: [count, seven], bins: 3, labels: true}
        - discretize: {columns: [twice, half], method: uniform, labels: false}""",
    "date_parts cyclical": "[date_parts: {parts: [year, month, day_of_year, hour, is_weekend], cyclical: true}]",
    "power": """
        - power: {columns: [x, count, seven, never]}
        - derive: {name: positive, expression: exp(twice / 4)}
        - power: {columns: [positive], method: box_cox, standardize: false}""",
    "quantile_transform": """
        - quantile_transform: {columns: [x, count, seven, never], quantiles: 50}
        - quantile_transform: {columns: [twice, half], output: normal, quantiles: 20}""",
    "spline": "[spline: {columns: [x, seven], knots: 3}, spline: {columns: [half], method: quantile, keep: true}]",
    "interact": "[interact: {pairs: [[x, count], [member, half], [x, x]]}, interact: {columns: [level, seven]}]",
    "pca": "[pca: {columns: [x, twice, count, seven, never, member], components: 5}]",
    "pool_rare": "[pool_rare: {columns: [city, level], max_categories: 3}, pool_rare: {columns: [product]}]",
    "text": """
        - text: {columns: [city], dimensions: 2, keep: true}
        - text: {columns: [product], method: ngrams, dimensions: 3}""",
    "multi_hot": '[multi_hot: {columns: [city], separator: " \'_"}]',
    "one_hot": """
        - one_hot: {columns: [city, half, never]}
        - one_hot: {columns: [member], drop: if_binary}
        - one_hot: {columns: [size], drop: first}
        - one_hot: {columns: [product], max_categories: 4}
        - one_hot: {columns: [level], min_frequency: 0.3}""",
    "ordinal": """
        - ordinal: {columns: [size], order: [small, medium, large]}
        - ordinal: {columns: [city, product, member, serial, never]}""",
    "frequency": "[frequency: {columns: [city, product, half]}]",
    "hash": "[hash: {columns: [city, serial]}, hash: {columns: [size], buckets: 3, one_hot: true}]",
    "recode": """
        - recode: {columns: [size], mapping: {small: 1, large: 2.5, medium: null}, default: 0}
        - recode: {columns: [city], source: cities, by: name, values: [people, area]}""",
    "target_encode": "[target_encode: {columns: [city, product, level], smoothing: 2}]",
    "target_encode keep": "[target_encode: {columns: [city, product], keep: true}]",
    "embed": "[embed: {columns: [city, product], dimensions: 2, using: [x, count, level]}]",
    "preset numeric": "[preset: numeric]",
    "preset categorical": "[preset: categorical]",
    "preset trees": "[preset: trees]",
}
OPTIONS = {
    "target": "label",
    "lookups": {"cities": {"name": ["Oslo", "New York", None], "people": [1, 8, 0], "area": [4.5, None, 0.0]}},
}


def build_training_rows(row_count=400):
    rng = np.random.default_rng(0)

    def mask_randomly(values, null_fraction=0.1):
        return pa.array(values, mask=rng.random(row_count) < null_fraction)

    def choose_values(*values):
        return rng.choice(values, row_count)

    x, start = rng.normal(2, 2, row_count), datetime(2023, 12, 25, tzinfo=UTC)
    timestamps = [start + timedelta(minutes=int(value)) for value in rng.integers(0, 500_000, row_count)]
    return pa.table(
        {
            "x": mask_randomly(np.where(rng.random(row_count) < 0.05, choose_values(np.nan, np.inf, -np.inf), x)),
            "twice": mask_randomly(2 * x + rng.normal(0, 0.1, row_count)),
            "count": mask_randomly(rng.poisson(3, row_count)),
            "level": mask_randomly(choose_values(0, 1, 1, 2)),
            "half": mask_randomly(choose_values(-0.0, 0.0, 0.5, 1.5), 0.4),
            "seven": np.full(row_count, 7),
            "never": pa.nulls(row_count, pa.float64()),
            "serial": 2**60 + np.arange(row_count),
            "city": mask_randomly(choose_values("Oslo", "New York", "new_york", "O'Hara", "São\\Paulo", "", " ")),
            "size": choose_values("small", "medium", "large"),
            "product": mask_randomly(
                [f"p{value}" for value in rng.integers(0, 200, row_count)]
            ),  # enough to need a join
            "member": mask_randomly(choose_values(True, False)),
            "day": mask_randomly([value.date() for value in timestamps]),
            "moment": mask_randomly(timestamps),
            "label": np.where(x + rng.normal(0, 1, row_count) > 2, "yes", "no"),
        }
    )


def build_new_rows():
    """Return 30 training rows, then edge cases: nulls, non-finite numbers, boundary values and unseen levels."""
    train = build_training_rows()
    timestamps = [
        datetime(2024, 6, 30, 23, 30, tzinfo=UTC),  # already July in London
        datetime(2024, 10, 27, 1, 0, tzinfo=UTC),  # end of daylight saving time
        datetime(1969, 12, 31, 23, 59, 59, 500_000, tzinfo=UTC),
        datetime(2050, 7, 1, 23, 30, tzinfo=UTC),  # after the last explicit transition in the time zone files
    ]
    edge_cases = [
        {},
        *({"x": value, "twice": value, "half": value} for value in (np.nan, np.inf, -np.inf, -0.0, 2.5, 1.0, 5.0)),
        *({"x": 1e12, "count": value, "level": value, "seven": value, "never": 1.0} for value in range(-1, 7)),
        *(
            {"city": text, "size": text, "product": text}
            for text in ("", "  ", "Lima", " Oslo", "oslo", "${x}", "東京")
        ),
        *({"moment": value, "day": value.date()} for value in timestamps),
        {"serial": 2**60 + 1000, "day": date(2021, 1, 3), "label": "maybe"},
    ]
    return pa.concat_tables([train.slice(0, 30), pa.Table.from_pylist(edge_cases, train.schema)])
