"""Hourly air quality at Nongzhanguan, Beijing, blocked by two calendar fields."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from unlabeled_cli.datasets.base import Sample
from unlabeled_cli.datasets.published import AUTHORS, Published, prepare, remote_at

POLLUTANTS = ["PM2.5", "PM10", "SO2", "NO2", "O3"]
FEATURES = ["CO", "TEMP", "PRES", "DEWP", "RAIN", "WSPM"]
BEFORE, AFTER = 16, 15
MAD_TO_SIGMA = 1.4826


@dataclass(frozen=True)
class AirMonthDay(Published):
    """Beijing air quality, blocked by month and day: 27,605 rows, 5 responses, 366 blocks."""

    remote = remote_at(
        AUTHORS,
        "air_quality_data.csv",
        "0a348fe79a8923ab84fb093a50f61eb64cb083c70f5a934971c99de28fdba749",
    )
    keys: ClassVar[list[str]] = ["month", "day"]

    def read(self, path: Path) -> Sample:
        table = pd.read_csv(path).drop(columns=["wd", "station"]).dropna()
        table = table[~_outliers(table[POLLUTANTS].to_numpy(float)).any(axis=1)]
        linear = table[FEATURES].to_numpy(float)
        first, second = np.triu_indices(len(FEATURES))
        return prepare(
            np.hstack([linear, linear[:, first] * linear[:, second]]),
            np.sqrt(table[POLLUTANTS].to_numpy(float)),
            27,
            table.groupby(self.keys).ngroup().to_numpy(),
        )


@dataclass(frozen=True)
class AirDayHour(AirMonthDay):
    """Beijing air quality, blocked by day and hour: 27,605 rows, 5 responses, 744 blocks."""

    keys: ClassVar[list[str]] = ["day", "hour"]


def _outliers(values: np.ndarray) -> np.ndarray:
    """Entries over three robust deviations from the median of their window, cut at the ends."""
    padded = np.pad(values, ((BEFORE, AFTER), (0, 0)), constant_values=np.nan)
    windows = sliding_window_view(padded, BEFORE + 1 + AFTER, axis=0)
    medians = np.nanmedian(windows, axis=2)
    deviations = np.nanmedian(np.abs(windows - medians[..., None]), axis=2)
    return np.abs(values - medians) > 3 * MAD_TO_SIGMA * deviations
