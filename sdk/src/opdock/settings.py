"""Settings from arguments, the environment, a TOML file and a package, strongest first."""

import operator
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import field, fields, replace
from typing import Any, TypeAlias

from opdock.cpus import usable_cpus
from opdock.errors import ConfigError, ModelError, unknown_name
from opdock.ir import Limits
from opdock.records import dataclass

ConfigSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

DEFAULT_BACKENDS = ("neon", "cpu")
FORMAT_VERSION = 1
_MOST_THREADS = 1024
_KEYS = ("version", "model", "backends", "threads", "placement", "backend", "limits")
_VARIABLES = ("OPDOCK_BACKENDS", "OPDOCK_THREADS", "OPDOCK_CONFIG", "OPDOCK_CACHE")


@dataclass(frozen=True)
class Rule:
    """A placement rule. One that is not `required` gives way, with a warning."""

    backend: str
    label: str
    required: bool = True
    fallbacks: tuple[str, ...] = ()
    """Backends that meet the rule too, where `backend` refuses the node."""

    @property
    def backends(self) -> tuple[str, ...]:
        return (self.backend, *self.fallbacks)


@dataclass(frozen=True)
class Settings:
    """`None` stands for a default, which depends on the machine that loads the model."""

    backends: tuple[object, ...] | None = None
    threads: int | None = None
    op_rules: Mapping[str, Rule] = field(default_factory=dict)
    node_rules: Mapping[str, Rule] = field(default_factory=dict)
    backend_options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)
    model: str | None = None
    """The fingerprint of the only model that these settings are for."""
    is_final: bool = False
    """Whether a package has had its say, so that settings derived from these stay as they are."""

    @property
    def rules(self) -> list[Rule]:
        return [*self.op_rules.values(), *self.node_rules.values()]

    @property
    def thread_count(self) -> int:
        return usable_cpus() if self.threads is None else self.threads

    def over_package(self, table: Mapping[str, Any]) -> "Settings":
        """These settings, with a package's own filling the gaps.

        `table` is like a config file, but each of its rules lists backends in order of preference.
        """
        try:
            package = _parse(table, "the package", _package_rule)
        except ConfigError as error:  # the fault of the model's file, and not of the user's config
            raise ModelError(str(error)) from None
        return replace(
            self,
            backends=self.backends or package.backends,
            threads=self.threads or package.threads,
            op_rules={**package.op_rules, **self.op_rules},
            node_rules={**package.node_rules, **self.node_rules},
            is_final=True,
        )


def resolve_settings(
    backends: object = None, threads: int | None = None, config: ConfigSource | None = None
) -> Settings:
    _check_variable_names()
    if config is None:
        config = os.environ.get("OPDOCK_CONFIG") or {}
    if isinstance(config, Mapping):
        settings = _parse(config, "config")
    elif isinstance(config, str | os.PathLike):
        settings = _parse(_read_toml(os.fspath(config)), os.fspath(config))
    else:
        raise ConfigError(f"config is a path or a mapping, not {type(config).__name__}")

    if backends is not None:
        settings = replace(settings, backends=_backends(backends, "backends"))
    elif text := os.environ.get("OPDOCK_BACKENDS", "").strip():
        settings = replace(settings, backends=_backends(text, "OPDOCK_BACKENDS"))
    if threads is not None:
        settings = replace(settings, threads=_count(threads, "threads", _MOST_THREADS))
    elif text := os.environ.get("OPDOCK_THREADS", "").strip():
        count = int(text) if text.isdecimal() else text
        settings = replace(settings, threads=_count(count, "OPDOCK_THREADS", _MOST_THREADS))
    return settings


def _check_variable_names() -> None:
    """Plugins have variables of their own, so only a near miss of ours is an error."""
    for name in os.environ:
        if name.startswith("OPDOCK_") and name not in _VARIABLES:
            import difflib

            near = difflib.get_close_matches(name, _VARIABLES, n=1, cutoff=0.9)
            if near:
                raise ConfigError(unknown_name("environment variable", name, near))


def _read_toml(path: str) -> dict[str, Any]:
    import tomllib  # most loads have no config file

    try:
        with open(path, encoding="utf-8-sig") as file:
            return tomllib.loads(file.read())
    except OSError as error:
        raise ConfigError(f"cannot read the config file {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 text, which TOML requires: {error}") from error
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from error


def _users_rule(backend: object, where: str) -> Rule:
    return Rule(_text(backend, where), f"{where} = {backend!r}")


def _package_rule(backends: Sequence[str], where: str) -> Rule:
    label = f"{where} = {', then '.join(map(repr, backends))}"
    return Rule(backends[0], label, required=False, fallbacks=tuple(backends[1:]))


def _parse(
    document: Mapping[str, Any], source: str, rule: Callable[[Any, str], Rule] = _users_rule
) -> Settings:
    def rules(kind: str) -> dict[str, Rule]:
        where = f"{source}: [placement.{kind}]"
        table = _table(placement.get(kind, {}), where)
        return {key: rule(value, f"{where} {key}") for key, value in table.items()}

    version = _count(document.get("version", FORMAT_VERSION), f"{source}: version")
    if version > FORMAT_VERSION:
        raise ConfigError(f"{source} has format version {version}, which needs a newer opdock")
    document = _table(document, source, _KEYS)
    placement = _table(document.get("placement", {}), f"{source}: [placement]", ("ops", "nodes"))
    options = _table(document.get("backend", {}), f"{source}: [backend]")
    limit_names = [limit.name for limit in fields(Limits)]
    limits = _table(document.get("limits", {}), f"{source}: [limits]", limit_names)
    backends, threads, model = map(document.get, ("backends", "threads", "model"))
    return Settings(
        backends=None if backends is None else _backends(backends, f"{source}: backends"),
        threads=None if threads is None else _count(threads, f"{source}: threads", _MOST_THREADS),
        op_rules=rules("ops"),
        node_rules=rules("nodes"),
        backend_options={
            name: _table(table, f"{source}: [backend.{name}]") for name, table in options.items()
        },
        limits=Limits(**{key: _count(n, f"{source}: limits.{key}") for key, n in limits.items()}),
        model=None if model is None else _text(model, f"{source}: model"),
    )


def _table(value: object, where: str, keys: Collection[str] | None = None) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise ConfigError(f"{where} must be a table, not {value!r}")
    table = {str(key): item for key, item in value.items()}
    for key in table:
        if keys is not None and key not in keys:
            raise ConfigError(f"{where}: {unknown_name('key', key, keys)}")
    return table


def _text(value: object, where: str) -> str:
    if isinstance(value, Mapping):
        raise ConfigError(f"{where} must be a string; put a key that holds a dot in quotes")
    if not isinstance(value, str):
        raise ConfigError(f"{where} must be a string, not {value!r}")
    return value.strip()


def _count(value: Any, where: str, most: int | None = None) -> int:
    is_whole = hasattr(value, "__index__") and not isinstance(value, bool)
    if not is_whole or value < 1 or (most is not None and value > most):
        bounds = "of 1 or more" if most is None else f"from 1 to {most}"
        raise ConfigError(f"{where} must be a whole number {bounds}, not {value!r}")
    return operator.index(value)


def _backends(value: object, where: str) -> tuple[object, ...]:
    """Ids and plugin objects, from a list, a text with commas, or a single one."""
    items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    backends: list[object] = []
    for item in items:
        if isinstance(item, str):
            backends += filter(None, map(str.strip, item.split(",")))
        elif item is None or isinstance(item, int | float | list | dict):
            raise ConfigError(f"{where} must hold ids of backends, not {item!r}")
        else:
            backends.append(item)
    if not backends:
        raise ConfigError(f"{where} must name at least one backend")
    return tuple(backends)
