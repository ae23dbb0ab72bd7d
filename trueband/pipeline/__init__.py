"""The steps of a run, between the warehouse and the statistics. Tasks are thin over these."""
