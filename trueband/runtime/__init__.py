"""Where work runs: a Prefect server, and a Dask cluster."""

from trueband import telemetry

telemetry.switch_off()
