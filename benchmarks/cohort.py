"""The cohort search beside scikit-learn's brute force, on the same anchors and libraries.

python -m benchmarks.cohort PRICES [--since DATE]
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from trueband.forecasters import cohort
from trueband.forecasters.neighbours import Cells
from trueband.forecasters.panel import Panel
from trueband.inputs.read import read_prices


def compare(prices_path: str | Path, since: str | None = None) -> dict[str, float]:
    """CPU seconds of both on one thread, index building included, and the share found."""
    panel = Panel.of(read_prices(Path(prices_path)).accepted())
    points = cohort.embed(panel)
    first = int((panel.dates < pd.Timestamp(since)).sum()) if since else 0
    ours = theirs = 0.0
    anchors = shared = wanted = 0
    with threadpool_limits(1):
        for library, searches in cohort.plan(panel, points, 5, first, cohort.Options()):
            past = points[library]
            started = time.process_time()
            cells = Cells.around(past)
            found = [cells.nearest(points[s.anchors], s.count, s.allowed) for s in searches]
            ours += time.process_time() - started
            for search, near in zip(searches, found, strict=True):
                candidates, queries = past[search.allowed], points[search.anchors]
                started = time.process_time()
                brute = NearestNeighbors(n_neighbors=search.count, algorithm="brute")
                true = brute.fit(candidates).kneighbors(queries, return_distance=False)
                theirs += time.process_time() - started
                both = np.sort(np.hstack([near, np.flatnonzero(search.allowed)[true]]), axis=1)
                shared += int((np.diff(both, axis=1) == 0).sum())
                wanted += true.size
                anchors += len(queries)
    return {
        "anchors": anchors,
        "trueband_seconds": ours,
        "brute_force_seconds": theirs,
        "speedup": theirs / ours,
        "recall": shared / wanted,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prices")
    parser.add_argument("--since")
    arguments = parser.parse_args()
    print(json.dumps(compare(arguments.prices, arguments.since), indent=2))
