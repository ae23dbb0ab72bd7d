"""A calibration method of your own: split conformal on a moving scale for each symbol.

trueband.backtest(log, method=MovingScale(rate=0.05))
"""

import numpy as np

import trueband


class MovingScale(trueband.Method):
    """Each symbol's band is stretched after a miss, and shrinks a little after a hit."""

    rate: float = 0.02  # fields are options, which are checked and recorded in the artifact

    online = True  # run `update` over past dates before the first version
    per_symbol = ("log_scale",)  # new symbols get entry 0, the unknown symbol's

    def fit(self, stream, window, state):
        """Rank the window's residuals, each over its symbol's present scale."""
        history, rows = stream.history, window.rows
        log_scale = np.zeros(len(history.symbols)) if state is None else state["log_scale"]
        scores = np.abs(stream.residuals(rows)) / np.exp(log_scale[history.symbol[rows]])
        offsets = [trueband.conformal_quantile(scores, level) for level in stream.coverage]
        return {"offsets": np.array(offsets), "log_scale": log_scale}

    def update(self, stream, outcomes, state):
        """Step once a date, on each symbol's mean miss of the first level's band."""
        symbol, count = stream.history.symbol[outcomes.rows], len(state["log_scale"])
        excess = stream.missed(outcomes.rows)[0] - (1 - stream.coverage[0])
        rows = np.maximum(np.bincount(symbol, minlength=count), 1)
        state["log_scale"] += self.rate * np.bincount(symbol, excess, count) / rows

    def serve(self, stream, date, state):
        """The band is the prediction, plus or minus the symbol's scale times the level's offset."""
        return stream.offsets(date, state["offsets"], scale=np.exp(state["log_scale"]))
