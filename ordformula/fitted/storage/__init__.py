"""A fitted model as JSON. docs/saving.md defines the format, which every later release must read."""
