"""The errors that only commands raise."""

from opdock.errors import InputError


class ArgumentError(InputError):
    """The command line does not fit the model, so that no other file would run either."""
