"""The float32 kernels."""
