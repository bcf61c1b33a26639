"""Training scenes for the audio network: speech, spliced and placed in rooms and noise."""

from dataclasses import dataclass

import numpy as np
import soxr

from lipwise.frontends.media import FRAME_SAMPLES, SAMPLE_RATE, Floats
from lipwise.models.grammar.phones import SILENCE
from lipwise.training.noise import at_snr, excerpt, frame_powers, speech_power
from lipwise.training.recipe.audio.acoustics import Acoustics
from lipwise.training.recipe.audio.labels import Labelled

FRAMES = 200
SAMPLES = FRAMES * FRAME_SAMPLES
# The state of a frame that is not judged.
UNKNOWN = -1
# A talker can be known for a fainter one only so long after the speaker was heard.
_REMEMBERED_FRAMES = 50


@dataclass
class Scene:
    """Per frame: log-mel, state, the teacher's row (-1 for none), speech and noise level in dB."""

    features: Floats
    states: np.ndarray
    teacher_rows: np.ndarray
    levels: Floats


class Scenes:
    """With `far_field`, rooms are commoner and harsher, and there are fainter talkers."""

    def __init__(
        self,
        corpora: dict[str, list[Labelled]],
        shares: dict[str, float],
        noises: list[Floats],
        rooms: list[Floats],
        seed: int | None,
        far_field: bool = False,
    ) -> None:
        self._rng = rng = np.random.default_rng(seed)
        self._corpora, self._far_field = corpora, far_field
        self._shares = np.array([shares[name] for name in corpora]) / sum(shares.values())
        clips = [clip for corpus in corpora.values() for clip in corpus]
        starts = np.cumsum([0] + [len(clip.states) for clip in clips])
        self._first_row = {id(clip): start for clip, start in zip(clips, starts, strict=False)}
        self._by_speaker: dict[str, list[Labelled]] = {}
        for clip in clips:
            self._by_speaker.setdefault(clip.speaker, []).append(clip)
        # Speakers who say little are drawn more often, so that voices vary.
        self._odds = {}
        for name, corpus in corpora.items():
            odds = np.array([len(self._by_speaker[clip.speaker]) ** -0.3 for clip in corpus])
            self._odds[name] = odds.cumsum() / odds.sum()
        self._talk = [clip.pcm for clip in corpora["librispeech"] + corpora["speechocean"]][::3]
        self.acoustics = Acoustics(self._talk, noises, rooms, rng, -16.0 if far_field else -2.0)

    def _piece(self, clip: Labelled, spliced: bool) -> tuple[int, int]:
        """A span of frames. Splicing cuts out a word or two, so word order cannot be memorised."""
        rng, words = self._rng, clip.words.tolist()
        first = int(rng.integers(len(words)))
        if spliced:
            return words[first][0], words[min(first + int(rng.integers(3)), len(words) - 1)][1]
        if len(clip.states) > FRAMES and words[first][0] > 30:
            start = min(words[first][0], len(clip.states) - FRAMES // 2)
            return start, min(start + FRAMES + 50, len(clip.states))
        end = min(words[-1][1] + int(rng.integers(2, 20)), len(clip.states), FRAMES + 50)
        return max(min(words[0][0], end - 1) - int(rng.integers(1, 15)), 0), end

    def speech(self) -> tuple[Floats, np.ndarray, np.ndarray]:
        """A scene's dry samples, with each frame's state and teacher's row."""
        rng = self._rng
        name = str(rng.choice(list(self._corpora), p=self._shares))
        speed = rng.uniform(0.88, 1.3)
        needed = int(FRAMES * speed) + 2
        samples = np.zeros(needed * FRAME_SAMPLES, np.float32)
        states, rows = np.full(needed, SILENCE), np.full(needed, -1)
        spliced = name != "commands" and rng.random() < 0.3
        at = int(rng.integers(60)) if rng.random() < 0.65 else 0
        clip = self._corpora[name][np.searchsorted(self._odds[name], rng.random())]
        while at < needed - 10:
            start, end = self._piece(clip, spliced)
            end = min(end, start + needed - at)
            span = slice(at, at + end - start)
            sound = clip.pcm[start * FRAME_SAMPLES : end * FRAME_SAMPLES] / np.float32(32768)
            fade = np.linspace(0, 1, 80, dtype=np.float32)
            sound[:80] *= fade
            sound[-80:] *= fade[::-1]
            samples[span.start * FRAME_SAMPLES : span.stop * FRAME_SAMPLES] = sound
            states[span] = clip.states[start:end]
            rows[span] = self._first_row[id(clip)] + np.arange(start, end)
            at = span.stop + (int(rng.integers(70)) if rng.random() < 0.45 - 0.2 * spliced else 0)
            others = self._by_speaker[clip.speaker]
            clip = others[rng.integers(len(others))]
        samples = soxr.resample(samples, SAMPLE_RATE * speed, SAMPLE_RATE, "MQ")[:SAMPLES]
        source = ((np.arange(FRAMES) + 0.5) * speed).astype(int)
        return samples, states[source], rows[source]

    def draw(self) -> Scene:
        rng, acoustics = self._rng, self.acoustics
        speech, states, rows = self.speech()
        if rng.random() < (0.4 if self._far_field else 0.18):
            speech = acoustics.reverberated(speech)
        if rng.random() < 0.35:
            speech = acoustics.tilted(speech)
        power = speech_power(speech) + 1e-12
        noise = acoustics.noise(power, SAMPLES)
        has_talker = self._far_field and rng.random() < 0.15
        if has_talker:
            talk = self._talk[rng.integers(len(self._talk))] / np.float32(32768)
            talk = acoustics.reverberated(talk) if rng.random() < 0.5 else talk
            noise = noise + at_snr(excerpt(talk, SAMPLES, rng), power, rng.uniform(11, 28))
        powers = frame_powers(speech)
        quiet = (states == SILENCE) & (rows >= 0)
        floor = np.median(powers[quiet]) if quiet.any() else 0.0
        recent = np.convolve(frame_powers(noise), np.ones(7) / 7, "same")
        spoken = np.convolve(states != SILENCE, np.ones(6))[:FRAMES] > 0
        levels = np.stack([np.where(spoken, power, np.nan), recent + floor + power * 1e-4], 1)
        if has_talker:
            lately = np.convolve(states != SILENCE, np.ones(_REMEMBERED_FRAMES))[:FRAMES] > 0
            states, levels[~lately] = np.where(lately, states, UNKNOWN), np.nan
        elif rng.random() < 0.05:
            speech, states, rows = speech * 0, states * 0 + SILENCE, rows * 0 - 1
            levels[:, 0] = np.nan
        level = rng.normal(-24, 7) if rng.random() < 0.85 else rng.uniform(-65, -30)
        gain = 10 ** (level / 10) / power
        limit = 1.0
        if self._far_field and rng.random() < 0.06:
            limit = min(10 ** (level / 20) * rng.uniform(0.2, 2), limit)
        mixed = ((speech + noise) * np.float32(gain**0.5)).clip(-limit, limit)
        mel = acoustics.log_mel(mixed)
        decibels = (10 * np.log10(levels * gain)).astype(np.float32)
        return Scene(mel.reshape(FRAMES, -1), states, rows, decibels)
