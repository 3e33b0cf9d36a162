"""The sampled rows, with the missing-value mask and column indices that the analyses share."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from lakeprep.fitted.vectors import mask_infinities


class Sample:
    def __init__(self, dataframe: pd.DataFrame, hidden: Collection[str] = ()) -> None:
        self.names = [str(name) for name in dataframe.columns]
        self.series = [series for _, series in dataframe.items()]
        self.missing = np.empty(dataframe.shape, bool, order="F")
        for index, series in enumerate(self.series):
            self.missing[:, index] = np.isnan(self.get_numbers(index)) if _is_number(series) else series.isna()
        self.missing_counts = self.missing.sum(axis=0)
        by_missing_count = np.argsort(-self.missing_counts, kind="stable")
        self.incomplete_indices = [int(index) for index in by_missing_count if self.missing_counts[index]]
        self.visible_indices = [index for index, name in enumerate(self.names) if name not in hidden]
        self.numeric_indices = [index for index in self.visible_indices if _is_number(self.series[index])]
        self.notes: list[str] = []  # one for each limit that truncated the sample

    def __len__(self) -> int:
        return len(self.missing)

    def get_numbers(self, index: int) -> np.ndarray:
        return mask_infinities(self.series[index].to_numpy(float, na_value=np.nan))

    def limit_items[Item](self, max_count: int, items: list[Item], note_template: str) -> list[Item]:
        """Return the first `max_count` items. On truncation, record `note_template` formatted with "N of M"."""
        if len(items) > max_count:
            self.notes.append(note_template.format(f"{max_count:,} of {len(items):,}"))
        return items[:max_count]


def _is_number(series: pd.Series) -> bool:
    return is_numeric_dtype(series.dtype) and not is_bool_dtype(series.dtype)
