"""The `warehouse` command. Each module here lists its subcommands in `COMMANDS`."""

from regate.datasets.support.commandline import command_group

main = command_group(__name__, "Query and look after the stored runs.")
