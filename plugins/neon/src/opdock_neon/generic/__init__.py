"""The kernels that are plain loops over any type."""
