"""The ways in which a case can end badly."""

import enum


class Check(enum.StrEnum):
    """What a backend got wrong."""

    VALUES = "values"
    OUTPUTS = "outputs"
    INPUTS = "inputs"
    BOUNDS = "bounds"
    SECOND_RUN = "second run"
    BINDING = "binding"
    THREADS = "threads"
    PREPARE = "prepare"
    RESIZE = "resize"
    PARTITION = "partition"
    SYNC = "sync"
    TRANSFER = "transfer"
    INDICES = "indices"
    ERROR = "error"
    DEVICE = "device"


class FaultError(AssertionError):
    """The backend took a case and broke the contract."""

    def __init__(self, check: Check, problem: str) -> None:
        super().__init__(f"{check}: {problem}")
        self.check = check
        self.problem = problem


class RefusedError(AssertionError):
    """The backend did not run a case, which is no fault and no pass."""
