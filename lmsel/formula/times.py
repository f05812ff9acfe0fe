"""Dates, durations and times of day: how they are counted, and read from text."""

import datetime
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmsel.errors import LmselError
from lmsel.numerics.arrays import Floats

TIME_TYPES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_HOUR = 3_600e6  # in microseconds, the one unit that all storage is brought to
_DAY = 24 * _HOUR


class Clock(NamedTuple):
    """What a column of times counts: days since 1970 in UTC, days, or hours since midnight."""

    kind: str
    zone: datetime.tzinfo | None = None

    def __str__(self) -> str:
        return f"{self.kind} with a time zone" if self.zone else self.kind

    def mark(self, numbers: Floats) -> Times:
        times = numbers.view(Times)
        times.clock = self
        return times

    def values(self, numbers: Floats) -> Any:
        """Give the dates, durations or times that numbers stand for."""
        ticks = np.rint(np.asarray(numbers) * (_HOUR if self == TIMES_OF_DAY else _DAY))
        if self == DURATIONS:
            return pd.to_timedelta(ticks, unit="us")
        moments = pd.to_datetime(ticks, unit="us", utc=True).tz_convert(self.zone)
        return moments.time if self == TIMES_OF_DAY else moments

    def read(self, constants: tuple[Any, ...]) -> Times:
        """Count constants, which may be text. A date with no zone is in this clock's."""
        return count_times(pd.Series([*map(self._parse, constants)], dtype=object))

    def _parse(self, value: Any) -> Any:
        try:
            if self == TIMES_OF_DAY:
                return datetime.time.fromisoformat(str(value))
            if self == DURATIONS:
                return pd.Timedelta(value)
            # Only ISO's order is read, since 01/02/2021 has two meanings.
            moment = datetime.datetime.fromisoformat(str(value).replace("/", "-"))
        except ValueError:
            raise LmselError(
                f"{value!r} cannot be read as one of the {self.kind}. Write a date as "
                "'2021-01-31', a time as '09:30' and a duration as '2 days'."
            ) from None
        return moment.replace(tzinfo=moment.tzinfo or self.zone or datetime.UTC)


DATES, DURATIONS, TIMES_OF_DAY = Clock("dates"), Clock("durations"), Clock("times of day")


class Times(np.ndarray[Any, np.dtype[np.float64]]):
    """Numbers that remember their clock, while an expression is evaluated."""

    clock: Clock

    def __array_finalize__(self, source: Any) -> None:
        self.clock = getattr(source, "clock", DATES)


def count_times(series: pd.Series) -> Times:
    """Count a series of dates, of durations or of times of day, however it is stored."""
    ticks: Any
    first = series.iloc[series.notna().argmax()] if len(series) else None
    if isinstance(first, datetime.time):
        hours = series.map(_hours, na_action="ignore").to_numpy(na_value=np.nan)
        return TIMES_OF_DAY.mark(np.asarray(hours, dtype=float))
    if series.dtype.kind == "m" or isinstance(first, datetime.timedelta | np.timedelta64):
        clock, ticks = DURATIONS, pd.to_timedelta(series).to_numpy("timedelta64[us]")
    else:
        zone = getattr(first, "tzinfo", None)
        clock = DATES if str(zone) == "UTC" else DATES._replace(zone=zone)
        moments = pd.to_datetime(series, utc=True).dt.tz_localize(None)
        ticks = moments.to_numpy("datetime64[us]")
    return clock.mark(np.where(np.isnat(ticks), np.nan, ticks.view(np.int64) / _DAY))


def _hours(time: datetime.time) -> float:
    return time.hour + time.minute / 60 + (time.second + time.microsecond / 1e6) / 3600


def clock_of(value: Any) -> Clock | None:
    """Give the clock of a column or constant, if it holds times."""
    if isinstance(value, tuple) and value:
        return clock_of(value[0])
    if isinstance(value, TIME_TYPES):
        value = count_times(pd.Series([value]))
    return value.clock if isinstance(value, Times) else None
