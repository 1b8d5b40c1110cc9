"""`opdock backends`."""

from collections.abc import Iterator
from dataclasses import asdict, field
from pathlib import Path

import click

from opdock.backend.contract import BackendSettings
from opdock.backend.entry_points import EntryPoint
from opdock.backend.registry import Registry
from opdock.cli.options import config_option, json_option
from opdock.cli.output import plugins_to_stderr, print_json, print_line, print_table
from opdock.errors import BackendError, OpdockError, blaming
from opdock.records import dataclass
from opdock.settings import DEFAULT_BACKENDS, Settings, resolve_settings

_EXAMPLES = """\b
Examples:
  opdock backends
  opdock backends --json
"""


@dataclass
class _Listing:
    id: str
    distribution: str | None
    version: str | None
    layout: str | None = None
    device: str | None = None
    operators: list[str] = field(default_factory=list)
    error: str | None = None


@click.command(epilog=_EXAMPLES)
@config_option
@json_option
def backends(config: Path | None, as_json: bool) -> None:
    """List the installed backends, or why one fails."""
    settings = resolve_settings(config=config)
    with plugins_to_stderr():
        listings = list(_survey(Registry(), settings))
    if as_json:
        print_json({"backends": [asdict(listing) for listing in listings]})
    elif listings:
        header = ("backend", "package", "version", "layout", "operators", "device")
        print_table([header, *map(_row, listings)], right=(4,))
    else:
        print_line(f"No backend is installed. Start with opdock-{DEFAULT_BACKENDS[-1]}.")


def _survey(registry: Registry, settings: Settings) -> Iterator[_Listing]:
    for backend_id, claims in registry.installed.items():
        for claim in claims:
            package = claim.package()
            listing = _Listing(backend_id, package.name, package.version)
            try:
                _probe(listing, claim, registry, settings)
            except OpdockError as error:
                listing.error = str(error)
            yield listing


def _probe(listing: _Listing, claim: EntryPoint, registry: Registry, settings: Settings) -> None:
    """Fill in `listing` for as long as the plugin works."""
    owner = registry.owner(listing.id)
    if claim is not owner:
        holder = owner.distribution
        raise BackendError(f"the id {listing.id!r} belongs to {holder}, so this one is not used")
    plugin = registry.get(listing.id)
    listing.layout, listing.operators = plugin.layout.value, sorted(plugin.entries)
    plugin.check_operator_names(plugin.custom_ops)
    options = settings.backend_options.get(listing.id, {})
    context = plugin.initialize(BackendSettings(settings.thread_count, options))
    with blaming(listing.id, "to describe its device"):
        try:
            listing.device = str(context.describe())
        finally:
            context.close()


def _row(listing: _Listing) -> tuple[str, ...]:
    operators = str(len(listing.operators)) if listing.layout else None
    state = f"unavailable: {' '.join(listing.error.split())}" if listing.error else listing.device
    cells = (listing.id, listing.distribution, listing.version, listing.layout, operators, state)
    return tuple(cell or "-" for cell in cells)
