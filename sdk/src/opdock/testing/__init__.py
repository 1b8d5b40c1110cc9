"""Tools for testing backends."""

from opdock.testing.assertions import assert_conforms, check_graph
from opdock.testing.device import SimulatedDevice
from opdock.testing.models import load_graph

__all__ = ["SimulatedDevice", "assert_conforms", "check_graph", "load_graph"]
