"""Fit the default fusion rule for the fewest expected word errors.

Each trial is one sentence in one condition. Its rivals are the best sentences under several fixed
weights; the rule's weights decide how likely each rival is, and so how many errors to expect.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from lipwise.frontends.media import Floats
from lipwise.models.alignment import align
from lipwise.models.fusion import CONTEXT, GateRule
from lipwise.models.graph import FIRST_WORD
from lipwise.models.phones import SILENCE
from lipwise.models.profile import Profile
from lipwise.models.rows import Rows
from lipwise.models.search import NO_BEAM, Search
from lipwise.recognizer.adaptation import Learner
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.weighing import Weigher
from lipwise.training.noise import at_snr, excerpt, speech_power, switched, within_range
from lipwise.training.replay import Scored
from lipwise.training.statistics import word_errors

FRAMES, RIVALS, HIDDEN = 148, 24, 12
_LEAN_COST = 2.0
_AGREEMENT, _SNR = (CONTEXT.index(cue) - len(CONTEXT) for cue in ("agreement", "snr"))
_SEARCH_WEIGHTS = (0.05, 0.25, 0.5, 0.75, 0.97)


@dataclass(frozen=True)
class Group:
    """Clips of one face, scored by one lip network. `familiar` is the gate's cue of that name."""

    speaker: str
    engine: Engine
    clips: list[tuple[str, Scored]]
    sentences: int
    familiar: bool = True
    profile: Profile | None = None


@dataclass(frozen=True)
class Trial:
    """`along` is (rival, frame, stream): each stream's score along each rival's alignment."""

    speaker: str
    text: str
    rows: list[Floats]
    inputs: Floats
    scores: Floats
    states: np.ndarray
    along: Floats
    errors: Floats


def noisy_rows(
    group: Group, noises: list[Floats], rng: np.random.Generator
) -> Iterator[tuple[str, Scored, list[Floats], bool]]:
    """Each sentence's text, clip and rows, and whether it opens a new stream."""
    for number in range(group.sentences):
        fresh = not number or rng.random() < 0.5
        if fresh or rng.random() < 0.3:
            noise = noises[rng.integers(len(noises))]
            snr = 99.0 if rng.random() < 0.25 else rng.triangular(-14, -6, 22)
            on_and_off = rng.random() < 0.25 and snr < 0
        text, clip = group.clips[rng.integers(len(group.clips))]
        added = at_snr(excerpt(noise, len(clip.samples), rng), speech_power(clip.samples), snr)
        samples = within_range(clip.samples + (switched(added, rng) if on_and_off else added))
        # Sometimes the picture is of another sentence, as when somebody else is speaking.
        seen = (
            group.clips[rng.integers(len(group.clips))][1]
            if snr > 3 and rng.random() < 0.2
            else clip
        )
        rows = seen.hearing(group.engine, samples * np.float32(10 ** rng.uniform(-1.2, 0)))
        yield text, clip, [stream[:FRAMES] for stream in rows], fresh


def trials(group: Group, noises: list[Floats], rng: np.random.Generator) -> Iterator[Trial]:
    engine, grammar = group.engine, group.engine.compile("grid")
    search, truth = Search(grammar.graph, NO_BEAM), dict[int, np.ndarray]()
    for text, clip, rows, fresh in noisy_rows(group, noises, rng):
        if fresh:
            weigher, learner = Weigher(engine, None), Learner(engine, group.profile)
            weigher.expect(grammar.graph.words[FIRST_WORD:] if group.familiar else [""])
        streams = [
            Rows(values.copy(), columns)
            for values, columns in zip(rows, engine.layouts, strict=True)
        ]
        if len(streams[1]) < FRAMES or streams[1].usable.mean() < 0.95:
            continue
        learner.adapt(streams[1])
        inputs = GateRule.inputs(weigher(streams, learner.experience).cues)
        scores = np.stack([stream["scores"] for stream in streams], axis=1)
        if id(clip) not in truth:
            clean = Rows(clip.hearing(engine, clip.samples)[0][:FRAMES], engine.layouts[0])
            aligned = align(text.split(), clean["scores"], grammar.hmm_of)
            assert aligned is not None
            truth[id(clip)] = aligned.classes
        paths = {truth[id(clip)].tobytes(): (truth[id(clip)], 0)}
        for weight in _SEARCH_WEIGHTS:
            fused = np.array([weight, 1 - weight], np.float32) @ scores
            search.restart()
            search.advance(fused)
            sentences = [text, *(" ".join(rival.words) for rival in search.complete())]
            for sentence in dict.fromkeys(sentences):
                if aligned := align(sentence.split(), fused, grammar.hmm_of):
                    paths[aligned.classes.tobytes()] = (
                        aligned.classes,
                        word_errors(text, sentence),
                    )
        kept = (list(paths.values()) * RIVALS)[:RIVALS]
        along = np.stack([scores[np.arange(FRAMES), :, classes] for classes, _ in kept])
        errors = np.array([count for _, count in kept], np.float32)
        yield Trial(group.speaker, text, rows, inputs, scores, truth[id(clip)], along, errors)


def _stacked(chosen: Sequence[Trial]) -> list[torch.Tensor]:
    names = ("inputs", "scores", "states", "along", "errors")
    return [
        torch.from_numpy(np.stack([getattr(trial, name) for trial in chosen])) for name in names
    ]


def _rival_scores(weights: torch.Tensor, along: torch.Tensor) -> torch.Tensor:
    return (along * weights[:, None]).sum((2, 3))


def fit_gate(
    chosen: Sequence[Trial], vocabulary: list[str], without: Sequence[int] = ()
) -> GateRule:
    """`without` lists inputs to leave out, for ablations."""
    torch.manual_seed(0)
    inputs, scores, states, along, errors = _stacked(chosen)
    mean, scale = inputs.mean((0, 1)), 1 / inputs.std((0, 1)).clamp(min=0.2)
    scale[list(without)] = 0
    hidden, slopes = nn.Linear(len(mean), HIDDEN), nn.Linear(HIDDEN, 2)
    optimizer = torch.optim.AdamW([*hidden.parameters(), *slopes.parameters()], weight_decay=0.1)
    steps = 700
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-2, total_steps=steps)
    for _ in range(steps):
        batch = torch.randint(len(inputs), (96,))
        weights = slopes(hidden((inputs[batch] - mean) * scale).tanh()).sigmoid()
        weights = weights / weights.sum(2, keepdim=True)
        odds = (0.3 * _rival_scores(weights, along[batch])).softmax(1)
        # No rival differs in pauses, so frame likelihood decides there. In speech it would always
        # favour clean sound, from which the labels come.
        few = batch[:24]
        fused = (scores[few] * weights[:24, :, :, None]).sum(2)
        pauses = states[few] == SILENCE
        frames = -fused[pauses].log_softmax(1)[:, SILENCE].sum() / pauses.numel()
        jitter = weights.diff(dim=1).square().mean()
        # Fixed lists of rivals flatter the sharper stream, so leaning on the sound must earn its
        # keep where the lips have been agreeing with it, and where it is drowned.
        snr = inputs[batch, :, _SNR].clamp(-1, 1)
        doubt = inputs[batch, :, _AGREEMENT].relu().square() + 5 * (0.3 - snr).relu()
        leaning = (weights[..., 0] - (0.44 + 0.08 * snr)).square()
        lean = (leaning * doubt * (states[batch] != SILENCE)).mean()
        expected = (odds * errors[batch]).sum(1).mean()
        optimizer.zero_grad()
        (expected + 0.15 * frames + 3 * jitter + _LEAN_COST * lean).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        return GateRule(
            vocabulary=vocabulary,
            hidden=(hidden.weight * scale).T.numpy(),
            hidden_bias=(hidden.bias - hidden.weight @ (mean * scale)).numpy(),
            slopes=slopes.weight.T.numpy(),
            bias=slopes.bias.numpy(),
        )


def rescored_error_rate(rule: GateRule, chosen: Sequence[Trial]) -> float:
    """The percentage of wrong words when `rule` picks among each trial's rivals."""
    inputs, _, _, along, errors = _stacked(chosen)
    weights = torch.from_numpy(rule.from_inputs(inputs.numpy()))
    best = _rival_scores(weights / weights.sum(2, keepdim=True), along).argmax(1, keepdim=True)
    return 100 * float(errors.gather(1, best).sum()) / sum(len(t.text.split()) for t in chosen)
