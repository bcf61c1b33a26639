"""Scorers, fusion, grammars, search, and the formats that store them."""

import os

# onnxruntime reports its use to its makers unless it finds this when it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
