"""Changes of shape: where to try them, the rivals, and their evidence."""
