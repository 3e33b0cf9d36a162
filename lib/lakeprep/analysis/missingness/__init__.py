"""Missing-value analysis of a pandas DataFrame, without Spark. `asdict` of each result is valid JSON.

The rows must be in random order, and numeric columns must have numeric dtypes.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from lakeprep.analysis.missingness.imputation_trial import Trial, run_imputation_trial
from lakeprep.analysis.missingness.little_test import LittleTestResult, run_little_test
from lakeprep.analysis.missingness.patterns import (
    Matrix,
    MissingCorrelation,
    Pattern,
    build_matrices,
    find_common_patterns,
    find_missing_correlations,
)
from lakeprep.analysis.missingness.predictors import SIGNIFICANCE_LEVEL, Predictor, find_predictors
from lakeprep.analysis.missingness.sample import Sample
from lakeprep.errors import format_list

__all__ = ["Missingness", "Trial", "analyze_missingness", "run_imputation_trial"]

Verdict = Literal["complete", "looks random", "not random", "untested"]
_MAX_DELETABLE_FRACTION = 0.05


@dataclass(frozen=True)
class Missingness:
    rows: int
    complete_rows: int
    plain: Matrix
    clustered: Matrix
    patterns: list[Pattern]  # by descending frequency
    together: list[MissingCorrelation]
    little: LittleTestResult | None  # None without an incomplete numeric column and a second numeric column
    predictors: list[Predictor]  # by descending strength
    verdict: Verdict
    reading: list[str]  # interpretation: consequences for deletion and imputation
    bounds: list[str]  # a note for each analysis that used only part of the sample


def analyze_missingness(rows: pd.DataFrame, hidden: Collection[str] = ()) -> Missingness:
    """Analyze `rows`. For `hidden` columns only the missing-value mask is used, never the values."""
    sample = Sample(rows, hidden)
    matrices = build_matrices(sample)
    little, (predictors, test_count) = run_little_test(sample), find_predictors(sample)
    complete_count = int((~sample.missing.any(axis=1)).sum())
    verdict: Verdict = "looks random" if little or test_count else "untested"
    if predictors or (little and little.p_value < SIGNIFICANCE_LEVEL):
        verdict = "not random"
    if complete_count == len(rows):
        verdict = "complete"
    reading = list(_interpret_verdict(verdict, 1 - complete_count / max(len(rows), 1), little, predictors))
    patterns, pairs = find_common_patterns(sample), find_missing_correlations(sample)
    return Missingness(
        len(rows), complete_count, *matrices, patterns, pairs, little, predictors, verdict, reading, sample.notes
    )


def _interpret_verdict(
    verdict: Verdict, incomplete_fraction: float, little: LittleTestResult | None, predictors: list[Predictor]
) -> Iterator[str]:
    if verdict == "complete":
        yield "No value is missing in these rows."
        return
    percent = f"{incomplete_fraction:.1%}" if incomplete_fraction >= 0.001 else "under 0.1%"
    p_value = little and ("p < 0.001" if little.p_value < 0.001 else f"p = {little.p_value:.2g}")
    if verdict == "untested":
        yield "There are too few missing values, rows or columns to test whether values are missing at random."
        yield f"Deleting the incomplete rows would lose {percent} of all rows. Imputing keeps them."
    elif verdict == "looks random":
        test = f" (Little's test: {p_value})" if little else ""
        yield f"There is no evidence against values being missing completely at random{test}."
        if incomplete_fraction <= _MAX_DELETABLE_FRACTION:
            yield f"If so, deleting the incomplete rows ({percent}) adds no bias. Any imputation is also valid."
        else:
            yield f"If so, deleting the incomplete rows adds no bias, but loses {percent} of the rows. Impute."
    else:
        evidence = [f"Little's test gives {p_value}"] if little and little.p_value < SIGNIFICANCE_LEVEL else []
        if predictors:
            columns = format_list(dict.fromkeys(predictor.column for predictor in predictors), 3)
            evidence.append(f"other columns predict missing values in {columns}")
        yield f"Values are not missing completely at random: {', and '.join(evidence)}."
        yield (
            f"Deleting the incomplete rows ({percent}) would bias the rest, and so can one fill value for all. "
            "Impute from related columns (linear, knn, or by a group), and add flag_missing."
        )
    yield (
        "Whether a value is missing because of what it would have been (missing not at random) cannot be "
        "told from the data. Ask how the data was collected."
    )
