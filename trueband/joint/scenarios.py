"""Joint scenarios for some series: a smoothed empirical copula of their past errors.

With z[t] the standardised scores of date t, a scenario is

    sqrt(1 - b^2) * z[t] + b * g,        b = min(1, (30 / dates) ^ (1/3))

where t is drawn by weight and g is Gaussian with the scores' own correlations. The first term keeps
what correlations miss, such as falling together. The second fills the gaps between few dates.
Only the scenarios' ranks are used (Schefzik, Thorarinsdottir and Gneiting, 2013).
"""

import zlib
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trueband.conformal.arrays import Floats
from trueband.joint.errors import PastErrors, Series

DRAWS = 2000  # each is used with g and with -g
COUNT = 2 * DRAWS - 1  # so that rank r, from 1, stands for the round level r / 4000
FEWEST = 8  # common dates, from which two series have a correlation
FEW, PLENTY = 30, 200  # dates
QUIET = 0.2  # scores that vary less than this, as a dead product's do, show little
PEERS, BLOCKS = 64, 6  # other symbols to learn a symbol's horizons from; spans of dates to compare
BATCH = 256  # series at a time
_MAX_KEPT = 10_000  # series, at 8 kB each


class Scenarios(NamedTuple):
    """Some series' ranks in each scenario, from 0.

    Attributes:
        ranks: Series by `COUNT`. None where too little is known of how they move together.
        dates: How many past dates they rest on.
        borrowed: Some series have too few dates in common, and are taken to be like the others.
    """

    ranks: NDArray[np.int16] | None
    dates: int
    borrowed: bool


class Copula:
    """Makes the scenarios of any series of one model, and keeps the latest."""

    def __init__(self, errors: PastErrors) -> None:
        self.errors = errors
        self._kept: dict[tuple[Series, ...], Scenarios] = {}
        self._peers: dict[tuple[str, ...], _Peers | None] = {}
        self._size = 0

    def scenarios(self, series: tuple[Series, ...]) -> Scenarios:
        """Return the scenarios of distinct series. The same series always get the same."""
        if (found := self._kept.get(series)) is None:
            found = self._make(series)
            if self._size > _MAX_KEPT:
                self._kept, self._peers, self._size = {}, {}, 0
            self._kept[series] = found
            self._size += len(series)
        return found

    def _make(self, series: tuple[Series, ...]) -> Scenarios:
        if len(series) == 1:
            return Scenarios(np.arange(COUNT, dtype=np.int16)[None], COUNT, False)
        scores, weights = self.errors.scores(series), self.errors.weights
        known = ~np.isnan(scores)
        complete = known.all(axis=0)
        dates = int(complete.sum())
        enough = dates >= max(FEWEST, min(PLENTY, known.any(axis=0).sum() / 2))
        own = _Dates.of(scores[:, complete], weights[complete]) if enough else None
        symbols, horizons = zip(*series, strict=True)
        if len(set(symbols)) == 1:
            if (peers := self._peers.get(horizons)) is None:
                peers = self._peers[horizons] = _Peers.of(self.errors, horizons)
            if peers and (own or dates < FEW):
                pooled = peers.with_own(own)
                return Scenarios(pooled.ranks(series), dates if own else peers.dates, not own)
        if own:
            return Scenarios(own.ranks(series), dates, False)
        return _from_pairs(scores, weights, series)


class _Dates(NamedTuple):
    """Standardised scores, series by dates, and the dates' weights, which sum to 1."""

    scores: Floats
    weights: Floats

    @classmethod
    def of(cls, scores: Floats, weights: Floats) -> "_Dates":
        weights = weights / weights.sum()
        scores = scores - (scores @ weights)[:, None]
        return cls(scores / np.maximum(np.sqrt(scores**2 @ weights), QUIET)[:, None], weights)

    def ranks(self, series: Sequence[Series]) -> NDArray[np.int16]:
        smooth = min(1.0, (FEW * float(self.weights @ self.weights)) ** (1 / 3))
        drawn = self.weights.cumsum().searchsorted((np.arange(DRAWS) + 0.5) / DRAWS)
        past = np.sqrt(1 - smooth**2) * self.scores.astype(np.float32)
        return _ranked(series, past[:, drawn], smooth * self.scores * np.sqrt(self.weights))

    def agreement(self) -> tuple[float, float]:
        """Return the mean correlation between the series, and its variance over spans of dates."""
        count = len(self.scores)
        products = self.scores.sum(axis=0) ** 2 - (self.scores**2).sum(axis=0)
        products /= count * (count - 1)
        mean = float(products @ self.weights)
        block = np.arange(len(products)) * BLOCKS // len(products)
        apart = np.bincount(block, (products - mean) * self.weights)
        return mean, float(apart @ apart) * BLOCKS / (BLOCKS - 1)


class _Peers(NamedTuple):
    """How some horizons move together in the panel's symbols.

    Attributes:
        pooled: A sample of all their dates.
        mean, spread: The mean of their `agreement`, and its variance beyond chance.
        noise: The variance that chance gives one symbol's.
        dates: How many dates the longest of them has.
    """

    pooled: _Dates
    mean: float
    spread: float
    noise: float
    dates: int

    @classmethod
    def of(cls, errors: PastErrors, horizons: Sequence[str]) -> "_Peers | None":
        peers = []
        for symbol in errors.symbols[:: len(errors.symbols) // (2 * PEERS) + 1]:
            scores = errors.scores([(symbol, it) for it in horizons])
            complete = ~np.isnan(scores).any(axis=0)
            if complete.sum() >= FEWEST and scores[:, complete].std(axis=1).min() > QUIET:
                peers.append(_Dates.of(scores[:, complete], errors.weights[complete]))
        if not peers:
            return None
        means, variances = np.array([it.agreement() for it in peers]).T
        weights = np.concatenate([it.weights for it in peers]) / len(peers)
        count, noise = min(len(weights), DRAWS // 2), float(variances.mean())
        scores = np.hstack([it.scores for it in peers])
        pooled = (
            _Dates(scores, weights) if count == len(weights) else _sample(scores, weights, count)
        )
        # A handful of symbols cannot show that they are alike.
        spread = max(float(means.var()) - noise, 0.0) if len(peers) >= FEWEST else np.inf
        return cls(pooled, float(means.mean()), spread, noise, max(len(it.weights) for it in peers))

    def with_own(self, own: _Dates | None) -> _Dates:
        """Mix a symbol's dates with the panel's, as far as chance explains how they differ."""
        if own is None:
            return self.pooled
        apart = max(self.spread, (own.agreement()[0] - self.mean) ** 2 - 4 * self.noise)
        share = self.noise / (self.noise + apart + 1e-12)
        return _Dates(
            np.hstack([own.scores, self.pooled.scores]),
            np.concatenate([(1 - share) * own.weights, share * self.pooled.weights]),
        )


def _sample(scores: Floats, weights: Floats, count: int) -> _Dates:
    """Draw dates by weight, and turn them so that they have the correlations of all."""
    drawn = scores[:, weights.cumsum().searchsorted((np.arange(count) + 0.5) / count)]
    drawn -= drawn.mean(axis=1, keepdims=True)

    def power(matrix: Floats, exponent: float) -> Floats:
        values, vectors = np.linalg.eigh(matrix)
        found: Floats = vectors * np.maximum(values, 1e-9) ** exponent @ vectors.T
        return found

    turn = power(scores * weights @ scores.T, 0.5) @ power(drawn @ drawn.T / count, -0.5)
    return _Dates(turn @ drawn, np.full(count, 1 / count))


def _from_pairs(scores: Floats, weights: Floats, series: Sequence[Series]) -> Scenarios:
    """Make Gaussian scenarios for a ragged panel, from each pair's own common dates."""
    known, values = 1.0 * ~np.isnan(scores), np.nan_to_num(scores)
    common, total = known @ known.T, np.maximum(known * weights @ known.T, 1e-12)
    mean = values * weights @ known.T / total
    spread = np.sqrt(np.maximum(values**2 * weights @ known.T / total - mean**2, QUIET**2))
    correlation = (values * weights @ values.T / total - mean * mean.T) / (spread * spread.T)
    symbols, pairs = (
        np.unique([it[0] for it in series], return_inverse=True)[1],
        ~np.eye(len(series), dtype=bool),
    )
    dates, lacking = int(common[pairs].min()), pairs & (common < FEWEST)
    same = symbols[:, None] == symbols
    for kind in (pairs & same, ~same):
        if (kind & lacking).any():
            if not (kind & ~lacking).any():
                return Scenarios(None, dates, True)
            correlation[kind & lacking] = correlation[kind & ~lacking].mean()
    np.fill_diagonal(correlation, 1.0)
    # Pairs need not agree. The nearest valid matrix with the same trace lowers all eigenvalues
    # alike, which spares the large ones that a sum depends on.
    sizes, vectors = (it[..., ::-1][..., :DRAWS] for it in np.linalg.eigh(correlation))
    excess = np.max((sizes.cumsum() - len(series)) / np.arange(1, len(sizes) + 1))
    loadings = vectors * np.sqrt(np.maximum(sizes - excess, 0))
    ranks = _ranked(series, np.zeros((len(series), 1), np.float32), loadings)
    return Scenarios(ranks, dates, bool(lacking.any()))


def _ranked(
    series: Sequence[Series], past: NDArray[np.float32], loadings: Floats
) -> NDArray[np.int16]:
    """Rank past + g and past - g, where g has the covariance loadings @ loadings.T.

    Random signs and phases are a rotation, so g is near Gaussian and has that very covariance. A
    series whose variance is short of 1 gets the rest as noise of its own.
    """
    signs, phases = _rotation()
    ranks = np.empty((len(series), COUNT), np.int16)
    for start in range(0, len(series), BATCH):
        part = slice(start, start + BATCH)
        spectrum = np.fft.rfft(loadings[part] * signs[: loadings.shape[1]], DRAWS)
        noise = np.fft.irfft(spectrum * phases).astype(np.float32)
        rest = 1 - (noise**2).mean(axis=1) - (past[part] ** 2).mean(axis=1)
        for row in np.flatnonzero(rest > 0.5).tolist():
            lots = np.random.RandomState(zlib.crc32(repr(series[start + row]).encode()))
            noise[row] += lots.normal(scale=np.sqrt(rest[row]), size=DRAWS)
        order = np.hstack([past[part] + noise, past[part] - noise])[:, :COUNT].argsort()
        np.put_along_axis(ranks[part], order, np.arange(COUNT, dtype=np.int16), axis=1)
    return ranks


@cache
def _rotation() -> tuple[Floats, NDArray[np.complex128]]:
    lots = np.random.RandomState(0)  # whose stream, unlike a Generator's, NumPy never changes
    phases = np.exp(2j * np.pi * lots.random_sample(DRAWS // 2 + 1))
    phases[[0, -1]] = 1
    return np.sqrt(DRAWS) * lots.choice([-1.0, 1.0], DRAWS), phases
