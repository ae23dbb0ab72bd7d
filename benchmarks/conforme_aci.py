"""Prints the seconds that conforme takes to band a log with its per-symbol ACI.

python conforme_aci.py LOG.csv ROUNDS

conforme needs Python 3.12, so `benchmarks.replays` runs this file in an environment of its own. It
imports nothing of trueband. The time is that of the replay alone, on arrays that are ready for it.
"""

import sys
import timeit

import numpy as np
import pandas as pd
from conforme import ACI, Absolute, Forecasts, SplitQuantile, Step, replay

if __name__ == "__main__":
    outcomes = pd.read_csv(sys.argv[1]).pivot(index="symbol", columns="time", values="outcome")
    symbols, dates = outcomes.shape
    # A forecast's outcome is the actual of the period after its origin.
    actuals = np.column_stack([np.full(symbols, np.nan), outcomes]).astype(np.float32)
    zeros = Forecasts(np.arange(dates), np.zeros((dates, symbols, 1), np.float32))

    def work() -> object:
        aci = ACI(SplitQuantile(0.8, window=504), 0.01)
        return replay(zeros, actuals, target=Step(), score=Absolute(), calibrator=aci)

    print(min(timeit.repeat(work, number=1, repeat=int(sys.argv[2]))))
