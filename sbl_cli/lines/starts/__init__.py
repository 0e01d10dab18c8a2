"""The lines that a search starts from, or starts again from."""
