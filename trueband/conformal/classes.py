"""Scores for classification sets. A set holds each class whose score is within its threshold."""

import numpy as np
from numpy.typing import NDArray


def class_scores(probabilities: NDArray[np.float64], score: str) -> NDArray[np.float64]:
    """The score of every class of every row, from a rows-by-classes table.

    "lac" (Sadinle, Lei and Wasserman 2019) is one minus the class's probability. "aps_inclusive"
    (Romano, Sesia and Candès 2020, without randomisation) is the mass of the classes that are
    strictly more likely. So a set takes classes in order until their mass crosses the threshold,
    the one that crosses it is in, and the likeliest, whose score is 0, always is. "aps" counts
    the class's own mass too, and is what versions of format 1 were fitted on.

    Scores are rounded so that the order of a sum cannot decide a tie with the threshold.
    """
    if score == "lac":
        return np.round(1 - probabilities, 12)
    compare = np.greater_equal if score == "aps" else np.greater
    counted = compare(probabilities[:, None, :], probabilities[:, :, None])
    mass: NDArray[np.float64] = (counted * probabilities[:, None, :]).sum(axis=2)
    return np.round(mass, 12)
