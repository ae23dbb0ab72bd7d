"""Eighteen trading signals on daily bars. A value uses its own bar and earlier ones only.

Each is signed so that a positive value says buy, and none changes when prices are rescaled.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from pandas import DataFrame

from trueband.forecasters.panel import Floats, Panel

USUAL = 60  # bars behind a usual level, such as the volatility
SURGE = 1.5  # times the recent mean volume
_STILL = 1e-7  # a spread of log prices under this is rounding


@dataclass(frozen=True)
class Bars:
    """Tables with a column a symbol and a row a bar, so that each keeps its own calendar."""

    panel: Panel

    def table(self, values: Floats) -> DataFrame:
        panel = self.panel
        cells = np.full((panel.age.max() + 1, len(panel.symbols)), np.nan)
        cells[panel.age, panel.symbol] = values
        return DataFrame(cells)

    def rows(self, table: DataFrame) -> Floats:
        return table.to_numpy(float)[self.panel.age, self.panel.symbol]

    @cached_property
    def close(self) -> DataFrame:
        """The log of the adjusted close."""
        return self.table(np.log(self.panel.value))

    @cached_property
    def volatility(self) -> DataFrame:
        return self.close.diff().rolling(USUAL).std()

    def adjusted(self, name: str) -> DataFrame:
        """The log of the open, high or low, adjusted as the close of its bar was."""
        given, close = self.panel.column(name), self.panel.column("close")
        if not self.has("close"):
            close = self.panel.value
        share = np.divide(given, close, out=given * np.nan, where=(given > 0) & (close > 0))
        return self.close + self.table(np.log(share))

    def has(self, name: str) -> bool:
        return bool((self.panel.column(name) > 0).any())

    def lacks(self, needs: tuple[str, ...]) -> list[str]:
        lacking = [name for name in needs if not self.has(name)]
        if not lacking and "volume" not in needs and needs and not self.has("close"):
            # A raw open beside an adjusted close would tell of dividends that are yet to come.
            low, high = self.panel.column("low"), self.panel.column("high")
            if np.mean((low <= self.panel.value) & (self.panel.value <= high)) < 0.95:
                return ["close"]
        return lacking


def _over(top: DataFrame, spread: DataFrame) -> DataFrame:
    """A price that has stood still gives no signal."""
    return top / spread.mask(spread < _STILL, np.inf)


def _z_score(table: DataFrame, bars: int) -> DataFrame:
    return _over(table - table.rolling(bars).mean(), table.rolling(bars).std())


def _mean_reversion(bars: Bars, n: int) -> DataFrame:
    return -_z_score(bars.close, n)


def _return_z(bars: Bars, n: int) -> DataFrame:
    return -_z_score(bars.close.diff(n), USUAL)


def _skew_fade(bars: Bars, n: int) -> DataFrame:
    window = bars.close.diff().rolling(n)
    return -window.skew().mask(window.std() < _STILL, 0)


def _acceleration_fade(bars: Bars, n: int) -> DataFrame:
    return -_over(bars.close.diff(n).diff(n), bars.volatility * (2 * n) ** 0.5)


def _keltner(bars: Bars, n: int) -> DataFrame:
    high, low, before = bars.adjusted("high"), bars.adjusted("low"), bars.close.shift()
    true_range = high.clip(lower=before) - low.clip(upper=before)
    middle = bars.close.ewm(span=n, adjust=False, min_periods=n).mean()
    return -_over(bars.close - middle, true_range.rolling(n).mean())


def _fade_breakout(bars: Bars, n: int) -> DataFrame:
    before = bars.close.shift().rolling(n)
    lowest, highest = before.min(), before.max()
    return ((bars.close < lowest).astype(float) - (bars.close > highest)).where(lowest.notna())


def _volume_shock(bars: Bars, n: int) -> DataFrame:
    volume = bars.table(bars.panel.column("volume"))
    ratio = _over(volume, volume.shift().rolling(n).mean())
    return (1 - ratio).mask(ratio <= SURGE, 0).mul(np.sign(bars.close.diff()))


def _gap_fade(bars: Bars) -> DataFrame:
    return -_over(bars.adjusted("open") - bars.close.shift(), bars.volatility.shift())


def _momentum(bars: Bars, n: int) -> DataFrame:
    return bars.close.diff(n)


def _range_breakout(bars: Bars, n: int) -> DataFrame:
    top = bars.adjusted("high").shift().rolling(n).max()
    bottom = bars.adjusted("low").shift().rolling(n).min()
    return _over(2 * bars.close - top - bottom, top - bottom)


@dataclass(frozen=True)
class Signal:
    """`needs` are the columns that it reads besides the adjusted close."""

    family: str
    formula: Callable[[Bars], DataFrame]
    needs: tuple[str, ...] = ()


_RANGE = ("high", "low")
SIGNALS = {
    **{f"MR_{n}": Signal("z-score", partial(_mean_reversion, n=n)) for n in (5, 20, 60)},
    **{f"RetZ_{n}": Signal("z-score", partial(_return_z, n=n)) for n in (5, 20)},
    **{f"SkewFade_{n}": Signal("higher-order", partial(_skew_fade, n=n)) for n in (20, 60)},
    "AccelFade_20": Signal("higher-order", partial(_acceleration_fade, n=20)),
    **{f"Keltner_{n}": Signal("higher-order", partial(_keltner, n=n), _RANGE) for n in (20, 60)},
    **{f"FadeBO_{n}": Signal("event", partial(_fade_breakout, n=n)) for n in (20, 60)},
    "VolShock_20": Signal("event", partial(_volume_shock, n=20), ("volume",)),
    "GapFade": Signal("event", _gap_fade, ("open",)),
    **{f"Mom_{n}": Signal("trend", partial(_momentum, n=n)) for n in (5, 20, 60)},
    "RangeBO_20": Signal("trend", partial(_range_breakout, n=20), _RANGE),
}
