"""Each command's Python function."""
