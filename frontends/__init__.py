"""Media sources, the frame clock, and the features that each stream is scored on."""
