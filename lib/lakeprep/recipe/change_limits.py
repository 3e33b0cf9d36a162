"""The recipe's `change_limits`."""

from pydantic import Field

from lakeprep.core.options import Options


class ChangeLimits(Options):
    """Limits on a run's degradation relative to the published run. A `max_` limit of 1 disables its check."""

    max_row_decrease: float = Field(0.5, ge=0, le=1)  # as a fraction of the published row count
    max_missing_increase: float = Field(0.5, ge=0, le=1)  # added to a used column's missing fraction
    max_match_decrease: float = Field(0.5, ge=0, le=1)  # as a fraction of a join's published match rate
    max_rejected_increase: float = Field(0.2, ge=0, le=1)  # added to the rejected fraction
    min_class_loss_probability: float = Field(0.001, ge=0, le=1)  # probability that a class is absent by chance
