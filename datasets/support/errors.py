"""The one kind of error that commands show as a sentence."""


class RegateError(Exception):
    """Bad usage, input or configuration, or a service that refused. The message names the place and the cause."""
