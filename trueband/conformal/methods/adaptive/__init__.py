"""The default method: a learned scale, a conformal offset for each tail, and trackers."""
