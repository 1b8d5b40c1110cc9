"""The ONNX reader. Importing any of its modules needs the `onnx` package.

`decode` turns protocol buffers into plain calls, `passes` fuse some of them, and `wiring` gives
each a function from `lowering`.
"""
