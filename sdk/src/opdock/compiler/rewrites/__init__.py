"""Rewrites of a lowered graph, whatever its format and layout.

A rewrite looks back from one node and gives the operands that replace its outputs. It never
changes what a tensor holds, so anything that a caller asks for keeps its value.

Every rewrite gives the result of the nodes that it replaces, apart from rounding, for NaN and
infinity too. Where that depends on the constants, it checks them: `patterns.MODEST` says how.
"""
