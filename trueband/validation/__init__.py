"""Great Expectations suites, run on inputs, splits and candidates."""

from trueband import telemetry

telemetry.switch_off()
