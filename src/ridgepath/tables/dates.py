"""Parses dates and times, as days since 1970."""

import numpy as np
import polars as pl

from ridgepath.runtime.arrays import Array
from ridgepath.tables.cells import Cells

# Saved models depend on these labels, and those of the calendar module follow the locale.
CYCLES = {
    "month": (
        *("January", "February", "March", "April", "May", "June", "July", "August"),
        *("September", "October", "November", "December"),
    ),
    "weekday": ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"),
    "hour": tuple(f"{hour}:00" for hour in range(24)),
}
SERIAL_RANGE = (10_000, 80_000)  # a spreadsheet's day numbers from 1927 to 2119
FIRST_YEAR = 1940
"""The default start of the century to which two-digit years belong."""

_SERIAL_OF_1970 = 25_569
_TIME = (
    r"(?:^|[t ,]+|,? at )(?<hour>[0-9]{1,2}):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-6][0-9](?:[.,][0-9]+)?))?\s*(?:(?<half>[ap])\.?m\.?)?\s*(?:z|utc|[a-z]{2,3}t)?"
    r"(?:(?<sign>[+-])(?<offset_hour>[01][0-9]):?(?<offset_minute>[0-5][0-9])?)?(?:\[.+\])?$"
)
_ISO_TIMESTAMP = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[t ][0-9]{2}:[0-9]{2}:[0-5][0-9](?:\.[0-9]+)?z?$"
# These reduce a date to three fields with single spaces between them.
_REWRITES = (
    (r"^[0-9]\.[0-9]+\.[0-9]{2}$|^[0-9]+\.[0-9]\.[0-9]{2}$", "version"),
    (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+|([0-9])(?:st|nd|rd|th)\b|(sep)t\b", "$1$2"),
    (r"^([0-9]{4})年([0-9]+)月([0-9]+)日$", "$1 $2 $3"),
    (r"^((?:19|20)[0-9]{2})([0-9]{2})([0-9]{2})(?:\.0)?$", "$1 $2 $3"),
    (r"^([0-9]{1,2})([a-z]{3})([0-9]+)$", "$1 $2 $3"),
    (r"^((?:19|20)[0-9]{2})[-/]([0-9]{2})$", "$1 $2 1"),
    (r"^([a-z]+|[0-9]{2})[-/ ]+((?:19|20)[0-9]{2})$", "$2 $1 1"),
    (r"^([a-z]{3})-([0-9]{2})$", "$1 1 $2"),  # a spreadsheet's format for months
    (r"[-/., ]+", " "),
)
_ORDER_FORMATS = {"dmy": "%d %m %Y", "mdy": "%m %d %Y", "ymd": "%Y %m %d"}


def _parse_format(text: pl.Series, date_format: str, first_year: int) -> Array:
    """Polars also accepts missing spaces and one-digit years, so the shape is checked first."""
    shape = date_format.replace("%Y", "(?:[0-9]{2}|[1-9][0-9]{3}|0[1-9][0-9]{2})")
    shape = shape.replace("%B", "[a-z]+").replace("%d", "[0-9]{1,2}").replace("%m", "[0-9]{1,2}")
    if not (matches := text.str.contains(f"^{shape}$")).any():
        return np.full(len(text), np.nan)
    dates = text.set(~matches.fill_null(False), None).str.to_date(date_format, strict=False)
    year = dates.dt.year().cast(pl.Int64)
    shift = (year < 100).cast(pl.Int64) * (first_year + (year - first_year) % 100 - year)
    if shift.sum():
        dates = dates.dt.offset_by(shift.cast(pl.String) + "y")
    return dates.to_physical().cast(pl.Float64).to_numpy()


def _parse_time_of_day(text: pl.Series, use_utc: bool) -> Array:
    fields = text.str.extract_groups(_TIME).struct
    hour, minute, second, offset_hour, offset_minute = (
        fields[name].str.replace(",", ".").cast(pl.Float64).fill_null(0).to_numpy()
        for name in ("hour", "minute", "second", "offset_hour", "offset_minute")
    )
    half, sign = (fields[name].fill_null("").to_numpy() for name in ("half", "sign"))
    hour = np.where(hour > 23, np.nan, np.where(half == "", hour, hour % 12 + 12 * (half == "p")))
    offset = use_utc * np.where(sign == "-", -1, 1) * (60 * offset_hour + offset_minute)
    return (3600 * hour + 60 * (minute - offset) + second) / 86400


class DateCandidates:
    """The values of ``cells`` under each field order, with NaN where a cell is invalid.

    A time is the local time as written, unless ``use_utc``. ``orders`` are those that fit best.
    """

    def __init__(
        self,
        cells: Cells,
        allow_serials: bool = False,
        first_year: int = FIRST_YEAR,
        use_utc: bool = False,
    ) -> None:
        self.cells, text = cells, cells.text.str.to_lowercase()
        self.is_time_only = self.needs_order = np.zeros(len(text), bool)
        self.orders = set(_ORDER_FORMATS)
        if text.str.contains(_ISO_TIMESTAMP).all():
            text = text.str.replace("t", " ").str.strip_suffix("z")
            times = text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
            days = times.dt.epoch("us").cast(pl.Float64).to_numpy() / 86400e6
            self.values, self.is_valid = dict.fromkeys(self.orders, days), ~np.isnan(days)
            return
        time: Array | float = 0.0
        if cells.match(":|^[0-9]{8}[Tt]").any():
            text = text.str.replace("^([0-9]{8}t[0-9]{4})([0-9]{2})", "$1:$2")  # 20240131T101500
            text = text.str.replace("^([0-9]{8}t[0-9]{2})([0-9]{2})", "$1:$2")
            time, text = _parse_time_of_day(text, use_utc), text.str.replace(_TIME, "")
        self.is_time_only = (text == "").fill_null(False).to_numpy()
        certain = np.where(self.is_time_only, 0, np.nan)
        if allow_serials:
            serials = text.cast(pl.Float64, strict=False).to_numpy()
            is_serial = (serials >= SERIAL_RANGE[0]) & (serials < SERIAL_RANGE[1])
            certain = np.where(is_serial, serials - _SERIAL_OF_1970, certain)
        for pattern, replacement in _REWRITES:
            text = text.str.replace_all(pattern, replacement)
        days_by_order = {o: _parse_format(text, f, first_year) for o, f in _ORDER_FORMATS.items()}
        starts_with_year = text.str.extract("^([0-9]{2,4}) ").cast(pl.Float64).to_numpy() > 31
        for days in (
            np.where(starts_with_year, days_by_order["ymd"], np.nan),
            np.where(starts_with_year, _parse_format(text, "%Y %B %d", first_year), np.nan),
            *(_parse_format(text, named, first_year) for named in ("%d %B %Y", "%B %d %Y")),
        ):
            certain = np.fmin(certain, days)
        self.values = {
            order: np.where(np.isnan(certain), days, certain) + time
            for order, days in days_by_order.items()
        }
        valid = {order: ~np.isnan(days) for order, days in self.values.items()}
        self.is_valid = valid["dmy"] | valid["mdy"] | valid["ymd"]
        self.needs_order = np.isnan(certain) & self.is_valid
        # The month rarely comes first with dots, and a two-digit year only with dashes.
        ranks = {order: (cells.count_rows(mask), True) for order, mask in valid.items()}
        ranks["mdy"] = ranks["mdy"][0], not cells.match(r"^[0-9]+\.")[self.needs_order].any()
        if not cells.match(r"^[0-9]+-")[self.needs_order].all():
            del ranks["ymd"]
        self.orders = {order for order, rank in ranks.items() if rank == max(ranks.values())}

    @property
    def evidence(self) -> set[str]:
        return self.orders if self.needs_order.any() and len(self.orders) == 1 else set()


def infer_first_year(days: Array) -> int:
    """Start the century in the middle of the widest gap between the two-digit years, so that
    35 to 99 are consecutive."""
    days = np.floor(days[~np.isnan(days)]).astype(np.int64)
    if not len(days):
        return FIRST_YEAR
    years = 1970 + days.astype("M8[D]").astype("M8[Y]").astype(np.int64)
    short_years = np.unique(years % 100)
    gaps = np.diff(short_years, append=short_years[0] + 100)
    pivot = short_years[gaps.argmax()] + (gaps.max() + 1) // 2
    return int(pivot + 100 * round((np.median(years) - 50 - pivot) / 100))


def get_cycle_index(cycle: str, days: Array) -> Array:
    """The month, weekday or hour, from 0, and -1 where the date is missing."""
    is_known = ~np.isnan(days)
    seconds = np.round(86400 * np.where(is_known, days, 0), 3).astype(np.int64)
    if cycle == "month":
        count = seconds.astype("M8[s]").astype("M8[M]").astype(np.int64)
    else:
        count = seconds // 3600 if cycle == "hour" else seconds // 86400 + 3
    return np.where(is_known, count % len(CYCLES[cycle]), -1).astype(np.int32)
