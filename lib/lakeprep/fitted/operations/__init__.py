"""The closed set of operations that a fitted recipe is made of."""

from typing import Annotated

from pydantic import Field

from lakeprep.fitted.operations.base import Operation as Operation
from lakeprep.fitted.operations.categorical import Allow, Hash, Indicators, Lookup
from lakeprep.fitted.operations.derived import DatePart, Derive
from lakeprep.fitted.operations.formulas import Formula as Formula
from lakeprep.fitted.operations.formulas import Power, Product, Rank, Spline
from lakeprep.fitted.operations.missing import Fill, FillFrom, FlagMissing, NullifyFlagged
from lakeprep.fitted.operations.neighbors import ImputationTarget as ImputationTarget
from lakeprep.fitted.operations.neighbors import KnnImpute, NeighborScore
from lakeprep.fitted.operations.nested import Contains, Extract
from lakeprep.fitted.operations.numeric import Affine, Bucket, Clip, FlagOutside, Linear, Normalize, Nullify
from lakeprep.fitted.operations.projections import Project, ProjectText
from lakeprep.fitted.operations.structural import Drop, ExcludeIncomplete, ExcludeOutside
from lakeprep.fitted.operations.structural import RowFilter as RowFilter

AnyOperation = Annotated[
    Affine
    | Allow
    | Bucket
    | Clip
    | Contains
    | DatePart
    | Derive
    | Drop
    | ExcludeIncomplete
    | ExcludeOutside
    | Extract
    | Fill
    | FillFrom
    | FlagMissing
    | FlagOutside
    | Hash
    | Indicators
    | Linear
    | Lookup
    | KnnImpute
    | NeighborScore
    | Normalize
    | Nullify
    | NullifyFlagged
    | Power
    | Product
    | Project
    | ProjectText
    | Rank
    | Spline,
    Field(discriminator="op"),
]
