"""The `trueband` command. Each subcommand imports what it needs when it runs."""

import atexit
import gc
from importlib import import_module

import click

# command -> the module of trueband.cli that defines it under the same name
COMMANDS = {
    "demo": "demo",
    "init": "init",
    "check": "check",
    "run": "pipeline",
    "monitor": "pipeline",
    "schedule": "pipeline",
    "backtest": "backtest",
    "compare": "compare",
    "forecast": "forecast",
    "apply": "serving",
    "total": "joint",
    "path": "joint",
    "serve": "serving",
    "export": "serving",
    "status": "status",
    "versions": "versions",
    "show": "versions",
    "diff": "versions",
    "explain": "explain",
    "risk": "risk",
    "promote": "actions",
    "rollback": "actions",
    "release": "actions",
    "widen": "actions",
    "splits": "audit",
    "verify": "audit",
    "report": "report",
    "study": "study",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(
            import_module(f"trueband.cli.{COMMANDS[cmd_name]}"), cmd_name
        )
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="trueband")
def main() -> None:
    """Keep forecast bands true.

    Exit codes: 0 done, 2 bad input or usage, 3 gate refused or unhealthy, 1 a bug.
    """
    atexit.register(gc.freeze)  # or Python would search all its objects for garbage as it exits
