"""Train the lip network."""

from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lipwise.configs.grammars import stock_grammars
from lipwise.models.decoding.graph import build_graph
from lipwise.models.decoding.units import PhoneUnits
from lipwise.models.grammar.automaton import Automaton
from lipwise.models.grammar.expressions import Grammar
from lipwise.models.grammar.jsgf import parse_jsgf
from lipwise.models.grammar.phones import STATE_COUNT, viseme_states
from lipwise.models.grammar.phrases import phrase_grammar
from lipwise.models.scorers.lip_layers import SOFTENING
from lipwise.training.recipe.lips.network import DELAY, LipNet
from lipwise.training.recipe.lips.scenes import Batch, LipScenes
from lipwise.training.recipe.loop import fit, word_loss
from lipwise.training.recipe.precision import mixed_precision
from lipwise.training.recipe.word_objectives import DenominatorGraph

BATCH = 16
# A scene with more than this of another laid over it has no one sequence of words.
_LEGIBLE_BLEND = 0.15
_WORDS_WEIGHT, _SCORE_SCALE, _RULED_OUT = 5.0, 0.5, -150.0

hmm_of = partial(PhoneUnits().hmm, overrides={})
_IN_VISEME = functional.one_hot(torch.from_numpy(viseme_states())).float()


def viseme_loss(chances: Tensor, targets: Tensor) -> Tensor:
    """To add to the states' cross-entropy, so that mistaking a look-alike costs less."""
    return -0.5 * ((chances @ _IN_VISEME + 1e-4).log() * (targets @ _IN_VISEME)).sum(-1).mean()


def _blended(batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
    """Mixup: crops and state targets with some of the next scene in them, and how much."""
    crops, targets = batch.crops, functional.one_hot(batch.states, STATE_COUNT).float()
    both_visible = (batch.visible & batch.visible.roll(1, 0)).all(1)
    share = torch.rand(len(crops)) / 2 * (torch.rand(len(crops)) < 0.5) * both_visible
    light = crops.mean((1, 2, 3), keepdim=True)
    other = (crops / light).roll(1, 0) * light
    return (
        crops.lerp(other, share[:, None, None, None]),
        targets.lerp(targets.roll(1, 0), share[:, None, None]),
        share,
    )


def _denominator(grammar: Grammar, vocabulary: list[str]) -> DenominatorGraph:
    return DenominatorGraph(
        build_graph(Automaton(grammar).network(), hmm_of), vocabulary, endless=True
    )


def train_lips(scenes: LipScenes, log_priors: np.ndarray, steps: int, checkpoint: Path) -> LipNet:
    torch.manual_seed(0)
    net, vocabulary = LipNet(), scenes.vocabulary
    memory, softening = net.memory(BATCH), torch.from_numpy(SOFTENING)
    any_order = _denominator(phrase_grammar(vocabulary), vocabulary)
    grid = parse_jsgf(stock_grammars()["grid"])
    shows_all_words = set(vocabulary).issuperset(chain(*Automaton(grid).network().exits))
    in_order = _denominator(grid, vocabulary) if shows_all_words else any_order

    def losses() -> dict[str, Tensor]:
        batch = scenes.draw(BATCH)
        crops, targets, blend = _blended(batch)
        with mixed_precision():
            logits, seen, _ = net(crops, memory)[0]
        logits, visible = logits[:, DELAY:].float(), batch.visible[:, :-DELAY]
        chances, targets = logits.softmax(2), targets[:, :-DELAY][visible]
        scores = _SCORE_SCALE * ((chances @ softening).log() - torch.from_numpy(log_priors))
        words = torch.zeros(())
        for scene in np.flatnonzero(visible.all(1) & (blend < _LEGIBLE_BLEND)):
            denominator = any_order if batch.spliced[scene] else in_order
            words += word_loss(
                denominator, scores[scene], batch.words[scene, :-DELAY], _RULED_OUT, 0
            )
        wanted = torch.cat([visible[:, :1].expand(-1, DELAY), visible], 1).float()
        return {
            "states": functional.cross_entropy(logits[visible], targets),
            "visemes": viseme_loss(chances[visible], targets),
            "words": _WORDS_WEIGHT * words / visible.numel(),
            "visible": functional.binary_cross_entropy_with_logits(seen[..., 0].float(), wanted),
        }

    fit(net, losses, steps, 1.8e-3, checkpoint, net.hidden_matrices())
    return net


def lip_priors(scenes: LipScenes, batches: int) -> np.ndarray:
    """Log-frequencies of the states in training, softened as the posteriors are."""
    states = torch.cat([scenes.draw(BATCH).states for _ in range(batches)]).flatten().numpy()
    frequencies = np.bincount(states, minlength=STATE_COUNT) / len(states)
    return np.log(frequencies @ SOFTENING).astype(np.float32)
