"""The ONNX reader. It needs `protobuf`, and for what `package` lists also `onnx`.

`decode` turns protocol buffers into plain calls, `passes` fuse some of them, and `wiring` gives
each a function from `lowering`.
"""
