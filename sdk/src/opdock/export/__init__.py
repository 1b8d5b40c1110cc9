"""Writing a partition as an ONNX or a TFLite file, for the compilers that vendors already have.

Export has two steps. `translate` rewrites the nodes in the format's layout, and applies the
format's *decompositions* until each node is one that the format has. The format's writer then puts
down each node.
"""
