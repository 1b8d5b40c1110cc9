"""A language model on opdock, beside llama.cpp and ONNX Runtime: its speed and its quality."""
