"""Manifests, noise mixing, fitting, evaluation and reports."""
