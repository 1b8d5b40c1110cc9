"""Finding plugins. None is imported until it is asked for."""

from __future__ import annotations

from opdock.backend.entry_points import EntryPoint, entry_points_in
from opdock.backend.plugin import Plugin
from opdock.errors import BackendError, ConfigError, blaming, unknown_name
from opdock.records import cached_property
from opdock.settings import DEFAULT_BACKENDS

BACKENDS_GROUP = "opdock.backends"
REFERENCE_GROUP = "opdock.reference"


class Registry:
    """The installed plugins, and those that were passed as objects."""

    def __init__(self) -> None:
        self._plugins: dict[str, Plugin] = {}
        self._objects: dict[str, object] = {}

    @cached_property
    def installed(self) -> dict[str, list[EntryPoint]]:
        """The entry points that have each id. More than one is a clash."""
        return entry_points_in(BACKENDS_GROUP)

    def check_known(self, backend_id: str) -> None:
        if backend_id not in self._objects and backend_id not in self.installed:
            raise ConfigError(
                unknown_name("backend", backend_id, [*self._objects, *self.installed])
            )

    def add(self, implementation: object) -> Plugin:
        """Take a plugin object. It stands in for an installed plugin with the same id."""
        with blaming(str(getattr(implementation, "id", implementation)), "to load"):
            plugin = Plugin(implementation)
        if self._objects.setdefault(plugin.id, implementation) is not implementation:
            raise ConfigError(f"two different backends have the id {plugin.id!r}")
        self._plugins[plugin.id] = plugin
        return plugin

    def get(self, backend_id: str) -> Plugin:
        if backend_id not in self._plugins:
            self.check_known(backend_id)
            self._plugins[backend_id] = load_entry_point(self.owner(backend_id))
        return self._plugins[backend_id]

    def owner(self, backend_id: str) -> EntryPoint:
        """The entry point that an id means. In a clash, the distribution `opdock-ID` keeps it."""
        declared = self.installed[backend_id]
        if len(declared) == 1:
            return declared[0]
        for entry_point in declared:
            if entry_point.distribution == f"opdock-{backend_id}".replace("_", "-").lower():
                return entry_point
        rivals = " and ".join(sorted(entry_point.distribution for entry_point in declared))
        raise BackendError(f"the id {backend_id!r} is claimed by {rivals}; uninstall one")

    @cached_property
    def reference(self) -> Plugin | None:
        """The backend that folds constants and judges others, if one is installed."""
        declared = entry_points_in(REFERENCE_GROUP)
        if len(declared) > 1:
            rivals = " and ".join(declared)
            raise BackendError(f"{rivals} each claim to be the reference backend; uninstall one")
        for backend_id in declared.keys() & self.installed.keys():
            if backend_id in self._objects:
                return load_entry_point(self.owner(backend_id))
            return self.get(backend_id)
        return None

    def require_reference(self, purpose: str) -> Plugin:
        if self.reference is None:
            raise BackendError(
                f"{purpose} needs the reference backend, and none is installed; "
                f"install opdock-{DEFAULT_BACKENDS[-1]}"
            )
        return self.reference


def load_entry_point(entry_point: EntryPoint) -> Plugin:
    with blaming(entry_point.name, "to load"):
        plugin = Plugin(entry_point.load(), entry_point)
        if plugin.id != entry_point.name:
            raise BackendError(f"its config has the id {plugin.id!r}, unlike its entry point")
    return plugin
