"""opdock's own format: lowered and rewritten graphs, as data. docs/compiled-files.md has it."""
