"""Errors that are both opdock's and of the type that a script for another runtime catches."""

from opdock.errors import OpdockError


class CompatValueError(OpdockError, ValueError):
    pass


class CompatRuntimeError(OpdockError, RuntimeError):
    pass
