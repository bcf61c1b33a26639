"""What one aligned phrase has to teach about a face and a voice."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from lipwise.models.adaptation.voice import VOICE_SHAPE, fit_voice
from lipwise.models.decoding.alignment import Alignment, align
from lipwise.models.scorers.rows import Rows, posteriors
from lipwise.models.stored import Floats
from lipwise.recognizer.stages.utterance import Utterance

Refusal = Literal["no_match", "no_face", "too_noisy"]

# What a teacher must meet: SNR, and how near the sound comes to the filler model, per frame and
# once. The latter forgives one sound of a name that its speaker says in another way.
QUIET_SNR, _LARGEST_DEFICIT, _FORGIVEN_DEFICIT = 10.0, 1.7, 20.0
# One word this far off was not said at all, however well the others fit.
_UNSAID_DEFICIT = 6.0
_LEAD_FRAMES, _TRAIL_FRAMES = 30, 10
# A phrase is cut up at this length, or at such a pause. That bounds a step of refitting.
_LONGEST_FRAMES, _PARTING_PAUSE = 260, 20
_WRONG_SHIFTS = (-20, -14, -8, 8, 14, 20)


@dataclass(frozen=True, eq=False)
class Speech:
    """The audio scores and the state of each frame."""

    heard: np.ndarray
    states: np.ndarray


@dataclass(frozen=True, eq=False)
class AdaptationData:
    """A stretch of speech: the lip encoder's features per tick, the state per frame, and the first
    and one-past-last tick of each word.
    """

    words: list[str]
    features: np.ndarray
    states: np.ndarray
    spans: list[tuple[int, int]]


def rarity(phrases: Sequence[AdaptationData | Speech], log_priors: Floats) -> Floats:
    """How much rarer each state is in `phrases` than it was in training, as a logarithm.

    Refitting takes that as given, or it would unlearn the phones that the phrases lack.
    """
    counts = np.bincount(np.concatenate([x.states for x in phrases]), minlength=len(log_priors))
    offsets = np.log((counts + 1) / counts.sum()) - np.log(posteriors(log_priors))
    return np.asarray(np.minimum(offsets, 0), np.float32)


def voice_of(phrases: Sequence[Speech], log_priors: Floats, start: Floats | None = None) -> Floats:
    """The voice that `phrases` show, fitted near an earlier one if there is a `start`."""
    return fit_voice(
        np.concatenate([phrase.heard for phrase in phrases]) + log_priors,
        np.concatenate([phrase.states for phrase in phrases]),
        rarity(phrases, log_priors),
        np.zeros(VOICE_SHAPE, np.float32) if start is None else start,
    )


def whole_ticks(video: Rows, first: int = 0, last: int | None = None) -> tuple[np.ndarray, Floats]:
    """The two rows of each whole tick that starts in that range, and the tick's features."""
    first = max(first, 0)
    frames = np.flatnonzero(video["tick_start"][:-1][first:last, 0])[:, None] + (first, first + 1)
    halves = video["features"]
    return frames, halves[frames].reshape(-1, 2 * halves.shape[1])


def aligned_by_sound(utterance: Utterance, words: list[str]) -> Alignment | Refusal:
    """The sound alone does the aligning, so that the lips never teach themselves."""
    heard = utterance.audio["scores"]
    if (utterance.snr or 0) < QUIET_SNR:
        return "too_noisy"
    aligned = align(words, heard, utterance.grammar.hmm_of)
    if aligned is None:
        return "no_match"
    deficit = aligned.deficits(heard)
    excess = deficit.sum() - _LARGEST_DEFICIT * np.count_nonzero(aligned.classes)
    worst = max((deficit[start:end] - _UNSAID_DEFICIT).sum() for start, end in aligned.spans)
    return aligned if max(excess, worst) <= _FORGIVEN_DEFICIT else "no_match"


def speech_data(audio: Rows, aligned: Alignment) -> Speech:
    kept = slice(max(aligned.spans[0][0] - _LEAD_FRAMES, 0), aligned.spans[-1][1] + _TRAIL_FRAMES)
    return Speech(audio["scores"][kept].astype(np.float16), aligned.classes[kept])


def lip_data(video: Rows, words: list[str], aligned: Alignment) -> list[AdaptationData]:
    """The stretches of a phrase in which the mouth was in clear view."""
    spans, usable, found, first = aligned.spans, video.usable, [], 0
    for last, (_, end) in enumerate(spans, 1):
        start = spans[first][0]
        if last < len(spans):
            next_start, next_end = spans[last]
            if next_start - end < _PARTING_PAUSE and next_end - start < _LONGEST_FRAMES:
                continue
        if usable[start:end].mean() >= 0.9 and end - start < 2 * _LONGEST_FRAMES:
            frames, features = whole_ticks(video, start - _LEAD_FRAMES, end + _TRAIL_FRAMES)
            ticks = [(a, b) for a, b in np.searchsorted(frames[:, 0], spans[first:last]).tolist()]
            states = aligned.classes[frames.ravel()]
            found.append(
                AdaptationData(words[first:last], features.astype(np.float16), states, ticks)
            )
        first = last
    return found


def agreement(video: Rows, aligned: Alignment) -> float:
    """How much better the lips fit the states in time than out of time, in nats per frame."""
    frames = np.flatnonzero(aligned.classes)
    fits = [
        video["scores"][(frames + shift) % len(video), aligned.classes[frames]].mean()
        for shift in (0, *_WRONG_SHIFTS)
    ]
    return float(fits[0] - np.mean(fits[1:]))
