"""Prefect flows and deployments: the order of steps."""

from trueband import telemetry

telemetry.switch_off()
