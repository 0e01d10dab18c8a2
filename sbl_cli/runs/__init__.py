"""From recordings to results: chunks, workers, destinations and resuming."""
