from trueband import telemetry

telemetry.switch_off()
