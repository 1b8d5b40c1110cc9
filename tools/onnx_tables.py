"""Write the tables by which the ONNX reader knows the format, from the installed onnx package."""

import json
from pathlib import Path

import onnx

from opdock.formats.onnx import tables
from opdock.formats.onnx.schemas import Schema


def schemas_json() -> str:
    """One line for each operator, with its versions from the newest to the oldest."""
    versions: dict[str, list[Schema]] = {}
    for schema in onnx.defs.get_all_schemas_with_history():
        versions.setdefault(f"{schema.domain}:{schema.name}", []).append(Schema.of(schema))
    entries = {"opset": onnx.defs.onnx_opset_version()} | {
        key: sorted(versions[key], key=lambda schema: -schema.since_version)
        for key in sorted(versions)
    }
    lines = (
        f'"{key}":{json.dumps(value, separators=(",", ":"))}' for key, value in entries.items()
    )
    return "{\n" + ",\n".join(lines) + "\n}\n"


def contents() -> dict[Path, bytes]:
    return {
        Path(tables.DESCRIPTOR): onnx.ModelProto.DESCRIPTOR.file.serialized_pb,
        Path(tables.SCHEMAS): schemas_json().encode(),
    }


if __name__ == "__main__":
    for path, content in contents().items():
        path.write_bytes(content)
