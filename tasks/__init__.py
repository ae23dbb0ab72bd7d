"""Prefect tasks: input, output, retries and logging around the library."""

from trueband import telemetry

telemetry.switch_off()
