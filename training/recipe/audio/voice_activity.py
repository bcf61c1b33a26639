"""Train the always-on voice activity network, on sparse speech in long stretches of noise."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from tqdm import trange

from lipwise.frontends.audio.spectrum import MEL_BANDS
from lipwise.frontends.audio.voice_activity import FRAME_UNITS, LAYERS, MEAN_BLOCKS, MEMORY_UNITS
from lipwise.frontends.media import BLOCK_FRAMES, FRAME_SAMPLES, Floats
from lipwise.models.grammar.phones import SILENCE
from lipwise.training.noise import speech_power
from lipwise.training.recipe.audio.scenes import FRAMES, Scenes
from lipwise.training.recipe.loop import fit

_FRAMES, _BATCH = 3 * FRAMES, 32
_BLOCKS = _FRAMES // BLOCK_FRAMES
# Brings the inputs to about unit size. It is folded into the stored weights.
_GAIN = 4.0
# Waking goes back some blocks, so the network may wait for evidence: it is asked whether the last
# few hold speech, and is not judged where they hold only a little.
_RECENT_BLOCKS, _PLAIN_FRAMES = 4, 8


def _running_mean() -> Tensor:
    """The matrix that turns a series of blocks into its running mean."""
    rows = torch.eye(_BLOCKS)
    for block in range(1, _BLOCKS):
        rows[block] = rows[block - 1].lerp(rows[block], 1 / min(block + 1, MEAN_BLOCKS))
    return rows


class VoiceActivityNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.frame = nn.Linear(2 * MEL_BANDS, FRAME_UNITS)
        self.recurrent = nn.GRU(BLOCK_FRAMES * FRAME_UNITS, MEMORY_UNITS, batch_first=True)
        self.voice, self.running_mean = nn.Linear(MEMORY_UNITS, 1), _running_mean()

    def forward(self, spectra: Tensor) -> Tensor:
        """(batch, block, frame, band) to each block's log-odds."""
        mean = (self.running_mean @ spectra.mean(2))[:, :, None]
        # The layer on [spectra - mean, spectra - their own mean], without building that.
        rise, shape = (_GAIN * self.frame.weight).split(MEL_BANDS, 1)
        both = rise + shape - shape.mean(1, keepdim=True)
        units = (spectra @ both.T - mean @ rise.T + self.frame.bias).relu().flatten(2)
        log_odds: Tensor = self.voice(self.recurrent(units)[0])[..., 0]
        return log_odds

    def layers(self) -> dict[str, np.ndarray]:
        gates, memory_gates, bias, memory_bias = self.recurrent.parameters()
        weights = _GAIN * self.frame.weight, gates, memory_gates, self.voice.weight
        biases = self.frame.bias, bias, memory_bias, self.voice.bias
        joined = map(torch.column_stack, zip(weights, biases, strict=True))
        return {n: w.detach().half().numpy() for n, w in zip(LAYERS, joined, strict=True)}


def _example(scenes: Scenes, rng: np.random.Generator) -> tuple[Floats, np.ndarray]:
    """Spectra by block and frame, and how many frames of speech each block holds."""
    acoustics, (said, states, _) = scenes.acoustics, scenes.speech()
    speech, spoken = np.zeros(_FRAMES * FRAME_SAMPLES, np.float32), np.zeros(_FRAMES, bool)
    at, length = int(rng.integers(_FRAMES - FRAMES)), int(rng.integers(40, FRAMES))
    samples = slice(at * FRAME_SAMPLES, (at + length) * FRAME_SAMPLES)
    speech[samples] = said[: length * FRAME_SAMPLES]
    spoken[at : at + length] = states[:length] != SILENCE
    speech = acoustics.reverberated(speech) if rng.random() < 0.25 else speech
    speech = acoustics.tilted(speech) if rng.random() < 0.35 else speech
    power = speech_power(said) + 1e-12
    noise = acoustics.noise(power, len(speech))
    if rng.random() < 0.3:
        # Most rooms are quieter than the ones that the other networks train in.
        noise *= np.float32(10 ** rng.uniform(-1.5, 0))
    gain = np.float32((10 ** (rng.uniform(-60, -12) / 10) / power) ** 0.5)
    log_mel = acoustics.log_mel(((speech + noise) * gain).clip(-1, 1))
    spectra = log_mel.reshape(_BLOCKS, BLOCK_FRAMES, 2, MEL_BANDS).mean(axis=2)
    return spectra.astype(np.float16), spoken.reshape(_BLOCKS, -1).sum(axis=1)


def train(scenes: Scenes, examples: int, steps: int, checkpoint: Path) -> VoiceActivityNet:
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    drawn = [_example(scenes, rng) for _ in trange(examples, desc="scenes", mininterval=10)]
    spectra, spoken = (torch.from_numpy(np.stack(part)) for part in zip(*drawn, strict=True))
    recent = functional.pad(spoken, (_RECENT_BLOCKS - 1, 0)).unfold(1, _RECENT_BLOCKS, 1).sum(2)
    net, spoken = VoiceActivityNet(), (recent > 0).float()
    weights = ((recent == 0) | (recent >= _PLAIN_FRAMES)).float()

    def losses() -> dict[str, Tensor]:
        chosen = torch.randint(examples, (_BATCH,))
        log_odds = net(spectra[chosen].float())
        loss = functional.binary_cross_entropy_with_logits(
            log_odds, spoken[chosen], weights[chosen]
        )
        return {"voice": loss}

    fit(net, losses, steps, 6e-3, checkpoint)
    return net
