"""The reader of nnpackages: a folder or zip with models, a manifest, and perhaps settings."""
