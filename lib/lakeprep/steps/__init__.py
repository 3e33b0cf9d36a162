"""The built-in steps, one module per family. They do not depend on Spark."""

from lakeprep.steps import (
    distributions,
    encoding,
    feature_selection,
    imputation,
    missing,
    nested,
    nonlinear,
    numeric,
    outliers,
    projections,
    statistical_encoders,
)
from lakeprep.steps.base import Answers, ColumnStep, Step, Table

STEPS: dict[str, type[Step]] = {
    step.name: step
    for step in (
        feature_selection.DropColumns,
        feature_selection.DropSparse,
        feature_selection.DropConstant,
        feature_selection.DropIdentifiers,
        feature_selection.DropCorrelated,
        missing.ValidRange,
        missing.FlagMissing,
        missing.DropRows,
        imputation.Impute,
        outliers.Cap,
        outliers.Outliers,
        numeric.Scale,
        numeric.Normalize,
        numeric.Derive,
        numeric.DateParts,
        numeric.Discretize,
        distributions.PowerTransform,
        distributions.QuantileTransform,
        nonlinear.SplineBasis,
        nonlinear.Interact,
        projections.PrincipalComponents,
        projections.TextFeatures,
        nested.Flatten,
        nested.MultiHot,
        encoding.PoolRare,
        encoding.OneHot,
        encoding.Ordinal,
        encoding.Frequency,
        encoding.HashBuckets,
        encoding.Recode,
        statistical_encoders.TargetEncode,
        statistical_encoders.Embed,
    )
}

__all__ = ["STEPS", "Answers", "ColumnStep", "Step", "Table"]
