"""The fit of one evenly sampled snapshot in compiled loops, for problems whose cost would be their array calls."""
