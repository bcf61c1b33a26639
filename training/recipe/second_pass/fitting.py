"""Tune the second pass, resuming from the last checkpoint."""

import copy
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from lipwise.models.grammar.lexicon import pronunciations
from lipwise.models.scorers.second_pass import levelled
from lipwise.models.scorers.word_pieces import END, PROMPT, Equivalents, WordPieces
from lipwise.training.recipe.loop import fit
from lipwise.training.recipe.second_pass.network import SecondPassNet
from lipwise.training.recipe.second_pass.utterances import Utterances

STEPS = 3200
# Whisper heard far more words than we have. A slow decoder, with its feed-forward layers and
# its pieces left alone, does not forget them.
_RATE, _PACES = 1e-4, {"decoder": 0.4, "head": 12.0}
# Going part of the way back to Whisper restores more of them; chosen on `valid`.
_DECODER_KEPT = 0.6


def tune(utterances: Utterances, checkpoint: Path, steps: int) -> SecondPassNet:
    torch.manual_seed(0)
    net = SecondPassNet()
    for name, weights in net.decoder.named_parameters():
        weights.requires_grad_(name != "pieces" and ".fc" not in name)
    start = copy.deepcopy(net.decoder.state_dict())
    pieces, batches = WordPieces(net.pieces, net.sounds), utterances.batches()

    @cache
    def spelling(word: str) -> list[Equivalents]:
        return pieces.spell(word, pronunciations(word))

    def losses() -> dict[str, Tensor]:
        speeches, features = zip(*next(batches), strict=True)
        encoded, phonetic = net.encoder(torch.from_numpy(np.stack(list(map(levelled, features)))))
        states = torch.from_numpy(np.stack([speech.states for speech in speeches])).long()
        spelled = [[piece for word in s.words for piece in spelling(word)] for s in speeches]
        given = [torch.tensor([*PROMPT, *(alike[0] for alike in text)]) for text in spelled]
        embedded = net.decoder.pieces.T[pad_sequence(given, batch_first=True)]
        length = embedded.shape[1]
        causal = torch.full((length, length), -torch.inf).triu(1)
        hidden = net.decoder(embedded, torch.arange(length), causal, encoded)
        asked = [row[len(PROMPT) - 1 : len(own)] for row, own in zip(hidden, given, strict=True)]
        predicted = (torch.cat(asked) @ net.decoder.pieces).log_softmax(1)
        wanted = [torch.tensor(alike) for text in spelled for alike in (*text, (END,))]
        right = pad_sequence(wanted, batch_first=True, padding_value=-1)
        chances = predicted.gather(1, right.clamp(min=0)).masked_fill(right < 0, -torch.inf)
        return {
            "pieces": -chances.logsumexp(1).mean(),
            "states": functional.cross_entropy(net.head(phonetic).flatten(0, 1), states.flatten()),
        }

    fit(net, losses, steps, _RATE, checkpoint, paces=_PACES)
    tuned = net.decoder.state_dict()
    net.decoder.load_state_dict({n: start[n].lerp(tuned[n], _DECODER_KEPT) for n in start})
    return net
