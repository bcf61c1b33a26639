"""The large encoder: five layers of whisper-base.en, unchanged, and a head that scores the states.

Tuning on our few speakers and noises makes an encoder forget the many that Whisper heard. This one
keeps them, so it errs in other places than the tuned one does.
"""

import zlib
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import WhisperModel

from lipwise.frontends.audio.spectrum import LogMel
from lipwise.models.grammar.phones import STATE_COUNT
from lipwise.models.scorers.network import open_session
from lipwise.models.scorers.second_pass import levelled
from lipwise.training.recipe.export import coarsened, quantized
from lipwise.training.recipe.loop import fit
from lipwise.training.recipe.second_pass.network import Encoder
from lipwise.training.recipe.second_pass.utterances import Utterances

SOURCE, STEPS = "openai/whisper-base.en", 4400
# The sixth layer adds nothing to the phones.
_LAYERS, _HEAD_WIDTH, _DILATIONS = 5, 256, (1, 2)
# Whisper has never heard a recording end at its last word.
_SILENT_FRAMES, _SILENCE = 25, -0.8
_RATE, _SCALE_BATCHES = 2e-3, 20
# Rounding the weights so far costs no accuracy, and they then pack into five bits each.
_WEIGHT_STEP = 0.2


class _Frozen(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        whisper = WhisperModel.from_pretrained(SOURCE).encoder
        del whisper.layers[_LAYERS:]
        self.encoder = Encoder(whisper)

    def forward(self, log_mel: Tensor) -> Tensor:
        padded = functional.pad(log_mel, (0, 0, 0, _SILENT_FRAMES), value=_SILENCE)
        phonetic: Tensor = self.encoder(padded)[1][:, :-_SILENT_FRAMES]
        return phonetic


class _Block(nn.Module):
    def __init__(self, dilation: int) -> None:
        super().__init__()
        width = _HEAD_WIDTH
        self.in_time = nn.Conv1d(width, width, 7, 1, 3 * dilation, dilation, groups=width)
        self.across = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        added: Tensor = self.across(self.in_time(x.transpose(1, 2)).transpose(1, 2))
        return x + added


class _Head(nn.Module):
    """`sample` is some frames of its input, a few of whose units dwarf the rest."""

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        self.mean, self.spread = nn.Buffer(sample.mean(0)), nn.Buffer(sample.std(0) + 0.01)
        self.body = nn.Sequential(nn.Linear(sample.shape[1], _HEAD_WIDTH), *map(_Block, _DILATIONS))
        self.states = nn.Sequential(nn.LayerNorm(_HEAD_WIDTH), nn.Linear(_HEAD_WIDTH, STATE_COUNT))

    def forward(self, phonetic: Tensor) -> Tensor:
        x = (phonetic - self.mean) / self.spread
        if self.training:
            x = functional.dropout1d(x.mT, 0.1).mT
        states: Tensor = self.states(self.body(x)).log_softmax(2)
        return states


def _graph(net: nn.Module, output: str) -> bytes:
    heard = {"log_mel": torch.zeros(1, 50, LogMel.size)}
    return coarsened(quantized(net, heard, [output], {"log_mel": [1]}), _WEIGHT_STEP)


def trained(utterances: Utterances, checkpoint: Path, steps: int) -> bytes:
    """The file `LARGE_ENCODER`. The head learns from the encoder as that is shipped, rounded."""
    torch.manual_seed(0)
    frozen = _Frozen()
    session = open_session(_graph(frozen, "phonetic"))

    def encoded(log_mel: np.ndarray) -> Tensor:
        return torch.from_numpy(session.run(None, {"log_mel": levelled(log_mel)[None]})[0][0])

    batches = (
        (torch.stack([encoded(log_mel) for _, log_mel in batch]), [one.states for one, _ in batch])
        for batch in utterances.batches()
    )
    sample = [phonetic.flatten(0, 1) for phonetic, _ in islice(batches, min(_SCALE_BATCHES, steps))]
    head = _Head(torch.cat(sample))

    def losses() -> dict[str, Tensor]:
        phonetic, states = next(batches)
        wanted = torch.from_numpy(np.concatenate(states)).long()
        return {"states": functional.nll_loss(head(phonetic).flatten(0, 1), wanted)}

    fit(head, losses, steps, _RATE, checkpoint, [w for w in head.body.parameters() if w.ndim == 2])
    # Matching strings finds nothing in weights, and its codes only get in the way.
    packer = zlib.compressobj(wbits=31, strategy=zlib.Z_HUFFMAN_ONLY)
    return packer.compress(_graph(nn.Sequential(frozen, head), "states")) + packer.flush()
