"""The recipe's `drift`, which `apply` also accepts as options."""

from pydantic import Field

from lakeprep.core.options import Names, Options


class DriftLimits(Options):
    """Maximum drift of any feature's input. The job fails if a limit is exceeded."""

    max_psi: float | None = Field(None, ge=0)
    max_unseen: float | None = Field(None, ge=0, le=1)  # fraction of rows with an unseen category
    max_missing_change: float | None = Field(None, ge=0, le=1)  # absolute change in the missing fraction
    exclude: Names = []  # measured and reported, but exempt from the limits

    @property
    def has_limit(self) -> bool:
        return any(limit is not None for limit in (self.max_psi, self.max_unseen, self.max_missing_change))
