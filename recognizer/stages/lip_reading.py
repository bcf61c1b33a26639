"""Lip reading: where the sound is poor, read the utterance's lips whole, and search it again.

The streaming lip network knows few faces and words. As far as it does not know these, the reader
takes its place in the fused frames.
"""

from dataclasses import replace

import numpy as np

from lipwise.frontends.media import TICK_FRAMES
from lipwise.frontends.video.lips import CROP_HEIGHT, CROP_WIDTH
from lipwise.models.decoding.search import NO_BEAM, Search
from lipwise.models.fusion.reader_weights import lined_up, need_for_lips
from lipwise.models.scorers.rows import LEAST_VISIBLE, Rows, posteriors
from lipwise.models.stored import Floats
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.stages.filler import with_filler
from lipwise.recognizer.stages.utterance import Utterance

_FEWEST_FRAMES, _LEAST_SHARE = 10, 0.05


def _heard(utterance: Utterance, engine: Engine) -> Floats:
    return posteriors(utterance.audio["scores"], engine.log_priors[engine.microphone])


def _in_view(video: Rows, engine: Engine) -> Floats:
    facing = np.abs(video["turned"]) < engine.bundle.tuning.reading.most_turned
    in_view: Floats = video.present * (facing & (video["visible"] > LEAST_VISIBLE))[:, 0]
    return in_view


def reading_share(utterance: Utterance, engine: Engine, familiarity: float) -> float:
    """The most weight that the reader could get; 0 if it is not worth running.

    `familiarity`, from 0 to 1, is how well the lip network knows this face or these words.
    """
    if engine.bundle.lip_reader is None or engine.camera is None or utterance.cut:
        return 0.0
    video = utterance.rows[engine.camera]
    if "input" not in video or _in_view(video, engine).sum() < _FEWEST_FRAMES:
        return 0.0
    share = 1.0
    if utterance.snr is not None:
        share = need_for_lips(
            _heard(utterance, engine), utterance.snr, engine.bundle.tuning.reading
        )
    return share if share * (1 - familiarity) > _LEAST_SHARE else 0.0


def _seen(video: Rows, engine: Engine) -> Floats:
    """The reader's scores. Each row holds half of a tick's crop."""
    assert engine.bundle.lip_reader is not None
    assert engine.camera is not None
    # The scorer's rows mark where its ticks start, and those are ahead by its delay.
    delay = engine.bundle.streams[engine.camera].scorer.delay
    first = (int(video["tick_start"].argmax()) + delay) % TICK_FRAMES
    ticks = (len(video) - first) // TICK_FRAMES
    crops = video["input"][first:][: TICK_FRAMES * ticks].reshape(ticks, CROP_HEIGHT, CROP_WIDTH)
    # Where there is no picture, a black one would look like a violent movement.
    shown = np.flatnonzero(crops.reshape(ticks, TICK_FRAMES, -1).max(axis=2).min(axis=1))
    if not len(shown):
        return np.zeros_like(video["scores"])
    nearest = shown[np.interp(np.arange(ticks), shown, np.arange(len(shown))).round().astype(int)]
    scores = engine.bundle.lip_reader(crops[nearest])
    return scores.take(np.arange(len(video)) - first, axis=0, mode="clip")


def _without_pauses(utterance: Utterance) -> tuple[Floats, Floats]:
    """The fused frames before other talk was opened to a pause, and the costs that did that."""
    fused, plain = utterance.fused, utterance.fused.copy()
    pauses = np.column_stack([rows["scores"][:, 0] for rows in utterance.rows])
    plain[:, 0] = (utterance.weights * pauses).sum(axis=1)
    opened = fused[:, 0] > plain[:, 0] + 1e-3
    return plain, np.where(opened, fused.max(axis=1) - fused[:, 0], np.float32(np.inf))


def _fused_again(
    utterance: Utterance, engine: Engine, share: float, familiarity: float
) -> Utterance:
    audio, video = utterance.audio, utterance.video
    assert video is not None
    roles = np.array(engine.roles)
    usable = _in_view(video, engine)
    seen = _seen(video, engine) * usable[:, None]
    if utterance.snr is not None:
        priors = np.exp(engine.log_priors[engine.microphone])
        seen, trust = lined_up(
            seen, _heard(utterance, engine), priors, engine.bundle.tuning.reading
        )
        share *= trust
    stranger, lips = np.float32(1 - familiarity), np.float32(share) * usable
    wanted = np.column_stack([(1 - lips) * audio.present, lips])
    weights, change = utterance.weights.copy(), wanted - utterance.weights[:, roles]
    weights[:, roles] += stranger * change
    before = utterance.seen
    read = before + stranger * (lips[:, None] * seen - before)
    plain, pause_costs = _without_pauses(utterance)
    # Frames that no stream could use had been taken for a pause.
    plain[(lips > 0) & ~utterance.weights.any(axis=1)] = 0
    fused = plain + stranger * change[:, :1] * audio["scores"] + read - before
    steps, start = [], 0
    for step in utterance.steps:
        own = slice(start, start := start + len(step.fused))
        again = replace(step, fused=fused[own], weights=weights[own, :, None])
        steps.append(again.with_pauses(pause_costs[own]))
    return replace(utterance, steps=steps, read=read)


def read_lips(
    utterance: Utterance, engine: Engine, share: float, familiarity: float, reject: bool
) -> Utterance:
    """With the reader in its frames, and the sentences that are best in those."""
    read, bundle = _fused_again(utterance, engine, share, familiarity), engine.bundle
    frames = with_filler(read.fused, read.grammar, bundle)
    for beam in (bundle.beam,) if reject else (bundle.beam, NO_BEAM):
        search = Search(read.grammar.graph, beam)
        search.advance(frames)
        read.hypotheses = search.complete()
        if read.hypotheses and read.hypotheses[0].score > -bundle.tuning.search.nearly_best:
            read.failure = None
            return read
    if reject:
        read.failure = utterance.failure or "no_match"
    return read if read.hypotheses or reject else utterance
