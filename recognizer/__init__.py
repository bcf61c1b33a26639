"""The recognizer that every interface runs: media go in, events come out."""
