"""The filler: a class that stands for any speech, at a cost."""

import numpy as np

from lipwise.models.bundle import Bundle
from lipwise.models.stored import Floats
from lipwise.recognizer.compiler import CompiledGrammar


def filler(fused: Floats, bundle: Bundle) -> Floats:
    """Its score in each frame. It stands for a pause too, at no cost."""
    cost = np.float32(bundle.tuning.search.filler_cost)
    scores: Floats = np.maximum(fused[:, 0], fused.max(axis=1) - cost)
    return scores


def filled(fused: Floats, bundle: Bundle) -> Floats:
    return np.column_stack([fused, filler(fused, bundle)])


def with_filler(fused: Floats, grammar: CompiledGrammar, bundle: Bundle) -> Floats:
    return filled(fused, bundle) if grammar.has_filler else fused
