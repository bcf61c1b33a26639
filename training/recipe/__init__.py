"""The steps that rebuild the shipped weights. Only these need the `train` extra."""
