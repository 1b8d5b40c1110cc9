"""The errors that opdock raises on purpose."""

from collections.abc import Iterable


class OpdockError(Exception):
    """Base of every error that opdock raises on purpose."""


class ModelError(OpdockError):
    """The model is unreadable, inconsistent, or past a limit."""


class UnsupportedError(ModelError):
    """The model is sound, but needs something that no chosen backend offers."""


class ConfigError(OpdockError):
    """A setting is wrong, or a placement rule cannot be met."""


class InputError(OpdockError):
    """The arrays or files given to a model do not fit it."""


class BackendError(OpdockError):
    """A plugin failed to load, to initialize or to run."""


_MOST_NAMES_LISTED = 12


def unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is no known `kind`, and offer the nearest name or a short list."""
    import difflib  # only an error needs it

    by_folded = {candidate.casefold(): candidate for candidate in known}
    is_short = len(by_folded) <= _MOST_NAMES_LISTED
    message = f"unknown {kind} {name!r}"
    cutoff = 0.5 if is_short else 0.3
    if nearest := difflib.get_close_matches(name.casefold(), by_folded, n=1, cutoff=cutoff):
        return f"{message}; did you mean {by_folded[nearest[0]]!r}?"
    if not by_folded:
        return f"{message}; there are none"
    if is_short:
        return f"{message}; choose from {', '.join(map(repr, by_folded.values()))}"
    return message


def describe(error: BaseException) -> str:
    """An error's message, with its type when it is not one of ours."""
    return str(error) if isinstance(error, OpdockError) else f"{type(error).__name__}: {error}"


def located(place: object, error: ModelError) -> ModelError:
    """`error` with the file, node or tensor that it is about in front."""
    kind = UnsupportedError if isinstance(error, UnsupportedError) else ModelError
    return kind(f"{place}: {error}")


class locating:  # noqa: N801
    """Within this, a `ModelError` gets `place` in front. It is entered for each node."""

    __slots__ = ("_place",)

    def __init__(self, place: object) -> None:
        self._place = place

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, ModelError):
            raise located(self._place, error) from error.__cause__


_PASSED_ON = (ConfigError, GeneratorExit, KeyboardInterrupt)


class blaming:  # noqa: N801
    """Report whatever a plugin's code raises as that backend's failure.

    The words of `activity` are put together only then, since this is entered for each node.
    """

    __slots__ = ("_activity", "_backend_id")

    def __init__(self, backend_id: str, *activity: object) -> None:
        self._backend_id, self._activity = backend_id, activity

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # Not only an Exception: there are also sys.exit() on import, and a Rust module's panic.
        if error is not None and not isinstance(error, _PASSED_ON):
            activity = " ".join(map(str, self._activity))
            message = f"backend {self._backend_id!r} failed {activity}: {describe(error)}"
            raise BackendError(message) from error
