"""The kernels that are plain loops over any type. Importing them registers them."""

from opdock_neon.generic import elementwise, indexing, random, reduction, sizes, trees  # noqa: F401
