"""Statistics are exact for small inputs, accurate for large ones, and independent of partitioning."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from helpers.steps import (
    build_spark_statistics,
    compute_request,
    convert_to_table,
    create_dataframe,
    fit_steps,
    fit_steps_on_spark,
    infer_formats,
)
from lakeprep.fitted.backends.numpy import apply_operation
from lakeprep.fitted.operations.missing import Fill
from lakeprep.fitted.operations.numeric import Affine, Clip, Nullify
from lakeprep.stats.columns import EXACT_VALUES, Cardinality, Levels, Mean, Numbers
from lakeprep.stats.distribution import RANK_ERROR
from lakeprep.stats.relations import Products
from lakeprep.stats.request import Chunk

PROBABILITIES = np.linspace(0, 1, 41)
GENERATORS = {
    "normal": lambda rng, n: rng.normal(-3, 2, n),
    "heavy tails": lambda rng, n: rng.standard_cauchy(n),
    "prices": lambda rng, n: rng.lognormal(3, 2, n).round(2),
    "counts": lambda rng, n: rng.poisson(4, n).astype(float),
    "large offset": lambda rng, n: rng.normal(1e9, 1, n),
    "mostly zero": lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.3),
    "spike in a wide range": lambda rng, n: np.where(
        rng.random(n) < 0.5, rng.normal(5, 1e-9, n), rng.lognormal(0, 9, n)
    ),
}
parametrize_generators = pytest.mark.parametrize("generator", GENERATORS)


def generate_values(generator, row_count, seed=0):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(row_count) < 0.1, np.nan, GENERATORS[generator](rng, row_count))


def compute_distribution(values, chunk_count=1):
    shuffled = np.random.default_rng(chunk_count).permutation(values)
    chunks = [Chunk({"x": part}, {}) for part in np.array_split(shuffled, chunk_count)]
    request = Numbers("x")
    distribution = compute_request(request, chunks)
    while follow_up := request.get_follow_up(distribution):
        distribution = request.refine_result(distribution, compute_request(follow_up, chunks))
    return distribution


def compute_rank_error(values, estimate, probability):
    present = values[~np.isnan(values)]
    return max((present < estimate).mean() - probability, probability - (present <= estimate).mean())


def assert_distribution_matches(distribution, values):
    assert (distribution.count, distribution.missing) == ((~np.isnan(values)).sum(), np.isnan(values).sum())
    assert (distribution.min, distribution.max) == (np.nanmin(values), np.nanmax(values))
    assert_allclose(
        [distribution.mean, distribution.deviation], [np.nanmean(values), np.nanstd(values)], rtol=1e-8, atol=1e-12
    )
    assert (
        max(
            compute_rank_error(values, distribution.quantile(probability), probability) for probability in PROBABILITIES
        )
        <= RANK_ERROR
    )


@parametrize_generators
@pytest.mark.parametrize("row_count", [2, 3, 10, 1000, EXACT_VALUES])
def test_quantiles_equal_numpy_for_small_inputs(generator, row_count):
    values = generate_values(generator, row_count, seed=row_count)
    distribution = compute_distribution(values, chunk_count=7)
    assert_allclose(
        [distribution.quantile(probability) for probability in PROBABILITIES],
        np.nanquantile(values, PROBABILITIES),
        1e-12,
        1e-12,
    )


@parametrize_generators
def test_quantiles_are_accurate_and_partition_independent_for_large_inputs(generator):
    values = generate_values(generator, 200_000)
    distributions = [compute_distribution(values, chunk_count) for chunk_count in (1, 3, 40)]
    assert_distribution_matches(distributions[2], values)
    assert (
        len(
            {
                tuple(distribution.quantile(probability) for probability in PROBABILITIES)
                for distribution in distributions
            }
        )
        == 1
    )


@parametrize_generators
@pytest.mark.parametrize("seed", range(4))
def test_propagated_distribution_stays_accurate(generator, seed):
    rng, vectors = np.random.default_rng(seed), {"x": generate_values(generator, 120_000, seed)}
    distribution = compute_distribution(vectors["x"], 3)
    for _ in range(5):
        low, high = distribution.quantile(rng.uniform(0, 0.4)), distribution.quantile(rng.uniform(0.6, 1))
        operation = [
            Fill(column="x", value=distribution.mean),
            Fill(column="x", value=distribution.quantile(0.5)),
            Clip(column="x", low=low, high=high),
            Nullify(column="x", low=low, high=high),
            Affine(column="x", center=0, scale=4),
        ][rng.integers(5)]
        apply_operation(operation, vectors)
        distribution = Numbers("x").propagate_result(operation, distribution) or compute_distribution(vectors["x"], 3)
        assert_distribution_matches(distribution, vectors["x"])


def test_median_of_large_groups_is_accurate():
    values, groups = generate_values("heavy tails", 90_000), np.arange(90_000) % 3
    fitted = fit_steps({"x": values + groups, "g": groups}, "[impute: {columns: [x], by: g}]", parts=3).fitted
    for group in range(3):
        median = fitted.transform({"x": None, "g": group})["x"]
        assert compute_rank_error(values[groups == group] + group, median, 0.5) <= RANK_ERROR


def test_correlations_match_pandas_with_large_offset_and_missing_values():
    dataframe = pd.DataFrame(
        {generator: generate_values(generator, 3000, seed) for seed, generator in enumerate(GENERATORS)}
    )
    chunks = [Chunk({name: dataframe[name].to_numpy()[start::5] for name in dataframe}, {}) for start in range(5)]
    correlations = compute_request(Products(tuple(dataframe)), chunks).correlations()
    assert_allclose(correlations, (dataframe - dataframe.median()).corr(), atol=1e-7)


@pytest.mark.parametrize("distinct_count", [50, 100_000])
def test_cardinality_estimates_distinct_count(distinct_count):
    values = pa.array((np.arange(200_000) % distinct_count).astype(str))
    chunks = [Chunk({}, {"x": values[start : start + 50_000]}) for start in range(0, 200_000, 50_000)]
    assert compute_request(Cardinality("x"), chunks).distinct == pytest.approx(distinct_count, rel=0.04)


def test_spark_quantiles_are_independent_of_partitioning(spark):
    ids = np.random.default_rng(0).permutation(1000) + 1
    for partition_count in (1, 3, 7):
        result = fit_steps_on_spark(spark, {"id": ids}, "[cap: {lower: 0.05, upper: 0.95}]", partition_count)
        assert result.fit.table.columns["id"].bounds == pytest.approx(np.quantile(ids, [0.05, 0.95]), 1e-15)


def test_executors_count_levels_and_means_exactly(spark):
    rows = convert_to_table(
        {"text": ["b", "", "a", "b"], "yes": [True, None, False, True], "n": [2**60 + 1, 3, 3, None]}
    )
    levels, means = [*map(Levels, rows.column_names), Levels("text", limit=1)], [Mean("n"), Mean("yes")]
    results = build_spark_statistics(create_dataframe(spark, rows), infer_formats(rows))([], levels + means)
    assert [result.counts for result in results[:4]] == [
        {"a": 1, "b": 2},
        {True: 2, False: 1},
        {2**60 + 1: 1, 3: 2},
        None,
    ]
    assert [result.mean for result in results[4:]] == [2**60 / 3, 2 / 3]
