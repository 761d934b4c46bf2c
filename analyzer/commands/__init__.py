"""The `analyzer` command. Each module here lists its subcommands in `COMMANDS`."""

from regate.datasets.support.commandline import command_group

main = command_group(__name__, "Gate a change against main's history, and tune the gate.")
