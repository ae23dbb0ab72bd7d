"""Draws the README's picture, from a folder in which the planner's tutorial was played.

python -m benchmarks.picture power docs/tutorials/planning.png
"""

import sys
from pathlib import Path

import pandas as pd
from matplotlib.dates import DateFormatter
from matplotlib.figure import Figure

folder, out = map(Path, sys.argv[1:])
bands = pd.read_csv(folder / "bands.csv", index_col="target_date", parse_dates=True)
demand = pd.read_csv(folder / "demand.csv", index_col="date", parse_dates=True)["2014-08":]
ahead = bands.groupby("issued").head(1).loc[demand.index]

figure = Figure(figsize=(9, 3.2), layout="constrained")
axes = figure.subplots()
for lower, upper, colour, label in (
    ("mean_ci_lower", "mean_ci_upper", "#dddddd", "The model's 80% band"),
    ("band_lower", "band_upper", "#6aa5d8", "Calibrated"),
):
    axes.fill_between(ahead.index, ahead[lower], ahead[upper], color=colour, lw=0, label=label)
axes.plot(demand, "k.", markersize=4, label="What happened")
axes.set_title("Victoria's daily electricity demand in 2014, forecast a day ahead", loc="left")
axes.xaxis.set_major_formatter(DateFormatter("%d %b"))
axes.spines[["top", "right"]].set_visible(False)
axes.legend(frameon=False, ncols=3, loc="lower left")
figure.savefig(out, dpi=110)
