"""The `collector` command. Each module here lists its subcommands in `COMMANDS`."""

from regate.datasets.support.commandline import command_group

main = command_group(__name__, "Run an agent on a suite, or import results, and store the run.")
