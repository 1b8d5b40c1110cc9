"""From a package to one model, with the package's settings attached."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from opdock.errors import ModelError, locating
from opdock.formats.file import ModelFile
from opdock.formats.magic import FLATBUFFER_IDENTIFIERS, what_it_is
from opdock.formats.nnpackage.config import parse_config, settings_table
from opdock.formats.nnpackage.connections import CONNECTION_KEYS, read_connections
from opdock.formats.nnpackage.files import MANIFEST, Archive, Files, Folder
from opdock.formats.nnpackage.join import join
from opdock.formats.source import SourceModel
from opdock.formats.tflite.reader import read_tflite
from opdock.ir import Limits
from opdock.ops.checks import require

_USUAL_CONFIG = "config.cfg"


def read_nnpackage(file: ModelFile, limits: Limits) -> SourceModel:
    files: Files
    if file.content or file.path is None:
        files = Archive(file.content, limits)
    else:
        files = Folder(Path(file.path), file.attachments)
    manifest = _manifest(files)
    names = _names(manifest, "models")
    require(names, f"{MANIFEST} lists no models")
    if len(names) > 1 and any(map(manifest.get, CONNECTION_KEYS)):
        models = _models(files, names, limits)
        with locating(MANIFEST):
            model = join(models, read_connections(manifest, len(names)))
    else:
        model = _model(files, names[0], limits)
    entries = _config(files, _names(manifest, "configs"))
    return replace(model, package_settings=partial(settings_table, entries, model))


def _manifest(files: Files) -> Mapping[str, Any]:
    content = files.read(MANIFEST)
    if content is None:
        raise ModelError(f"this folder is not an nnpackage: it has no {MANIFEST}")
    try:
        manifest = json.loads(bytes(content))
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{MANIFEST} is not valid JSON: {error}") from error
    require(isinstance(manifest, dict), f"{MANIFEST} must hold a JSON object")
    return dict(manifest)


def _names(manifest: Mapping[str, Any], key: str) -> list[str]:
    names = manifest.get(key) or []
    names = names if isinstance(names, list) else [names]
    require(all(isinstance(name, str) for name in names), f'{MANIFEST}: "{key}" must list names')
    return [name for name in names if name]


def _models(files: Files, names: list[str], limits: Limits) -> list[SourceModel]:
    """A file that is listed again is read once, and yet counts towards the limit each time."""
    by_name = {name: _model(files, name, limits) for name in dict.fromkeys(names)}
    models = [by_name[name] for name in names]
    size = sum(len(x.main.graph.nodes) + len(x.main.graph.inputs) for x in models)
    limits.check("nodes", size, "the number of operators and inputs in the package")
    return models


def _model(files: Files, name: str, limits: Limits) -> SourceModel:
    content = files.read(name)
    if content is None:
        raise ModelError(f"{MANIFEST} lists {name!r}, which is not in the package")
    with locating(name):
        if content[4:8] not in FLATBUFFER_IDENTIFIERS:
            raise ModelError(what_it_is(content, "TFLite or Circle"))
        return read_tflite(content, limits)


def _config(files: Files, names: list[str]) -> dict[str, str]:
    entries: dict[str, str] = {}
    for name in dict.fromkeys(names or [_USUAL_CONFIG]):
        content = files.read(f"metadata/{name}")
        if content is not None:
            entries |= parse_config(bytes(content), name)
        elif names:
            warnings.warn(f"{MANIFEST} lists {name!r}, which is not in metadata/", stacklevel=1)
    return entries
