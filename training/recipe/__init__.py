"""The steps that rebuild the shipped weights. Only these need the `train` extra."""

import lipwise.models  # noqa: F401  (silences onnxruntime before a step imports that)
