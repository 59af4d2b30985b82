"""A fitted model as JSON. docs/file-format.md defines the format, which every later release must read."""
