"""The conformance kit: running cases on a backend, checking the contract, and reporting.

A *case* is a small graph with its inputs. A function in `testing.cases` draws it on a `Sketch` by
making named choices, and a `Recipe` records those, so that the same case can be drawn again with
one choice changed. That is how `search` gets from a refused case to the nearest that the backend
takes, and from a failing case to the simplest one.

`suite` decides how many cases each operator and type gets. `checks` puts one case through the whole
contract: the `Harness` plans it, a `GuardedFrame` runs it between guard bytes, and a `Trial` says
whether its results are near enough to the reference's. A broken rule is raised as a `FaultError`,
and the `Report` has it as a `Failure`, with a test that shows it.
"""
