"""From files as people have them to the arrays that a model takes."""

from opdock.cli.feeds.feed import Feed
from opdock.cli.feeds.inputs import Inputs, noted
from opdock.cli.feeds.options import InputOptions

__all__ = ["Feed", "InputOptions", "Inputs", "noted"]
