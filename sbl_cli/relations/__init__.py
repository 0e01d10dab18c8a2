"""How the lines of a finished table belong together: harmonic families, sidebands, and tracks across frames."""
