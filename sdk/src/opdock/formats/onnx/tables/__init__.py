"""ONNX's definitions as data, since importing the `onnx` package takes longer than most loads.

`tools/onnx_tables.py` writes both files from that package, which is under the Apache License 2.0.
"""

import os

DESCRIPTOR = os.path.join(os.path.dirname(__file__), "onnx.desc")
"""The format's protocol buffer messages, as a serialized `FileDescriptorProto`."""

SCHEMAS = os.path.join(os.path.dirname(__file__), "schemas.json")
"""The newest opset, and the fields of a `Schema` for each version of each operator."""
