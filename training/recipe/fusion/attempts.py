"""What confidence is fitted on: speech that no network trained on, in and out of grammar."""

import random
import re
from collections.abc import Iterator

import numpy as np
import soxr
from scipy.signal import fftconvolve

from lipwise.configs.grammars import stock_grammars
from lipwise.frontends.files import read_audio
from lipwise.frontends.media import SAMPLE_RATE, AudioChunk, Floats
from lipwise.models.grammar.lexicon import pronunciations
from lipwise.recognizer.engine import Engine
from lipwise.training.evaluation.replay import score
from lipwise.training.noise import changing_noise, mix, read_noises, speech_power, within_range
from lipwise.training.recipe.audio.acoustics import made_up_room
from lipwise.training.recipe.fusion.calibration import Attempt
from lipwise.training.recipe.fusion.made_up_grammars import MadeUpGrammars
from lipwise.training.recipe.second_pass.transcripts import transcribed
from lipwise.training.recipe.second_pass.utterances import Speech, joined, pause, phrase
from lipwise.training.recipe.work import Work

_COMMANDS = (
    "yes no up down left right on off stop go zero one two three four five six seven eight nine"
)
_PHRASES = 2200


def grid_near_miss(text: str, rng: random.Random) -> str:
    """GRID's grammar without the verb, the colour, the digit or the last word of `text`."""
    word = rng.choice([text.split()[at] for at in (0, 1, 4, 5)])
    return re.sub(rf"\b{word}\b", "<VOID>", stock_grammars()["grid"])


class AudioAttempts:
    """Clean, in rooms, in noise and at 8 kHz. `effort` scales how many there are."""

    def __init__(self, engine: Engine, work: Work, noises: list[Floats], effort: float = 1) -> None:
        self._engine, self._work, self._noises, self._effort = engine, work, noises, effort
        self._rng, self._random = np.random.default_rng(2), random.Random(2)
        self._rooms = list(read_noises([work.corpus / "rooms"]).values())
        self._talk = self._said("librispeech")
        self._made_up: list[str] = []

    def __iter__(self) -> Iterator[Attempt]:
        commands = (self._words, self._series, self._after_talk, self._strings, self._phrases)
        for part in (*commands, self._other_talk, self._noise):
            yield from part()

    def _scaled(self, count: int) -> int:
        return max(round(count * self._effort), 2)

    def _said(self, name: str, split: str = "valid", most: int = 600) -> list[tuple[str, Floats]]:
        entries = self._work.entries(name, split)
        chosen = self._random.sample(
            entries, min(self._scaled(min(most, len(entries))), len(entries))
        )
        return [(entry.text, read_audio(entry.path)) for entry in chosen]

    def _rows(self, samples: Floats, clean: float) -> list[Floats]:
        rng = self._rng
        if rng.random() < 0.15:
            samples = fftconvolve(samples, made_up_room(self._rooms, -12.0, rng))[: len(samples)]
        if rng.random() < 0.12:
            padded = np.pad(samples, int(rng.integers(2 * SAMPLE_RATE)))
            samples = mix(padded, self._random.choice(self._talk)[1], rng.uniform(13, 28), rng)
        if rng.random() > clean:
            samples = mix(samples, self._random.choice(self._noises), rng.uniform(-6, 20), rng)
        if rng.random() < 0.06:
            limit = np.abs(samples).max() * 10 ** rng.uniform(-1.2, -0.4)
            samples = samples.clip(-limit, limit)
        if rng.random() < 0.1:
            samples = soxr.resample(soxr.resample(samples, SAMPLE_RATE, 8000), 8000, SAMPLE_RATE)
        return score(self._engine, [AudioChunk(within_range(samples), SAMPLE_RATE, 0.0)], ["audio"])

    def _words(self) -> Iterator[Attempt]:
        for text, samples in self._said("commands"):
            for clean in (1.0, 0.0):
                rows = self._rows(samples, clean)
                yield Attempt("word", "commands", rows, text)
                if self._random.random() < 0.5:
                    yield Attempt(
                        "other word", [w for w in _COMMANDS.split() if w != text], rows, text
                    )

    def _series(self) -> Iterator[Attempt]:
        """Commands one after another in one stream, where the noise goes on between them."""
        words = [(t, s) for t, s in self._said("commands", most=250) if t in _COMMANDS.split()]
        for start in range(0, len(words) - 5, 5):
            texts, sounds = zip(*words[start : start + 5], strict=True)
            # Different people said these, at different levels.
            level = [s * np.float32((4e-3 / speech_power(s)) ** 0.5) for s in sounds]
            rows = self._rows(np.concatenate(level), 0.5)
            yield Attempt("series", "commands", rows, " ".join(texts), in_parts=True)

    def _after_talk(self) -> Iterator[Attempt]:
        """Commands that follow other talk and a clear pause."""
        for text, word in self._said("commands", most=200):
            before = self._random.choice(self._talk)[1][-self._random.randint(2, 5) * SAMPLE_RATE :]
            gap = np.zeros(round(self._random.uniform(0.7, 3) * SAMPLE_RATE), np.float32)
            level = np.float32((speech_power(before) / speech_power(word)) ** 0.5)
            rows = self._rows(np.concatenate([before, gap, word * level]), 0.7)
            yield Attempt("after talk", "commands", rows, text, in_parts=True)

    def _strings(self) -> Iterator[Attempt]:
        digits = {"oh", *_COMMANDS.split()[10:]}
        for text, samples in self._said("an4"):
            for clean in (1.0, 0.0):
                rows = self._rows(samples, clean)
                if digits.issuperset(text.split()):
                    yield Attempt("digits", "digits", rows, text, in_parts=True)
                elif clean:
                    yield Attempt(
                        "talk", self._random.choice(["commands", "machine"]), rows, text, True
                    )
        # The networks know s01's voice, and few of the others' letters.
        for text, samples in self._said("grid", most=40) + 4 * self._said("grid", "faces"):
            for clean in (1.0, 0.0):
                rows = self._rows(samples, clean)
                yield Attempt("sentence", "grid", rows, text)
                if self._random.random() < 0.3:
                    yield Attempt("near miss", grid_near_miss(text, self._random), rows, text)

    def _cuts(self) -> Iterator[Speech]:
        """One to fifteen words. Spliced ones make no sense, as many commands do not."""
        rng, splits = self._rng, {"librispeech": "valid", "wild": "train", "an4": "valid"}
        corpora = [transcribed(self._work, self._engine.bundle, *pair) for pair in splits.items()]
        for corpus in self._random.choices(corpora, [6, 2, 2], k=self._scaled(_PHRASES)):
            source = self._random.choice(corpus)
            if rng.random() < 0.3:
                own = [other for other in corpus if other.clip.speaker == source.clip.speaker]
                parts = self._random.choices(own, k=self._random.randint(2, 6))
                yield joined(*(phrase(part, 2, rng) for part in parts))
            else:
                yield phrase(source, self._random.choice([1, 2, 3, 5, 8, 12, 15, 15]), rng)

    def _phrases(self) -> Iterator[Attempt]:
        cuts = list(self._cuts())
        read = self._work.entries("librispeech", "train")
        grammars = MadeUpGrammars((w for entry in read for w in entry.text.split()), self._random)
        texts = [" ".join(speech.words) for speech in cuts]
        for text, speech in zip(texts, cuts, strict=True):
            others = [other for other in self._random.choices(texts, k=60) if other not in text]
            if around := grammars.around(speech.words, speech.lengths, others):
                self._made_up.append(around["phrase"])
                # A long wait gives the noise a chance to pass for a command.
                wait = pause(120 if self._random.random() < 0.15 else 20)
                rows = self._rows(joined(wait, speech, pause(20)).samples, 0.4)
                for kind, share in (("phrase", 1.0), ("near miss", 0.6)):
                    if self._random.random() < share:
                        own = self._unspelled(around[kind])
                        yield Attempt(kind, around[kind], rows, text, pronunciations=own)
                if self._random.random() < 0.15:
                    yield Attempt("other phrase", others, rows, text)

    def _unspelled(self, jsgf: str) -> dict[str, str | list[str]] | None:
        """Now and then, pronunciations for a grammar's longer words, as if they were names."""
        if self._random.random() > 0.15:
            return None
        words = [word for word in re.findall(r"[a-z']{5,}", jsgf) if self._random.random() < 0.6]
        return {word: [" ".join(way) for way in pronunciations(word)[:10]] for word in words}

    def _any_grammars(self) -> list[str]:
        return [
            "commands",
            self._random.choice(["digits", "machine", "grid"]),
            self._many_sentences(),
        ]

    def _many_sentences(self) -> str:
        """Among so many, some sentence fits any sound."""
        rules = self._random.choices(self._made_up, k=12)
        return f"public <any> = {' | '.join(rule.partition('=')[2].rstrip(';') for rule in rules)};"

    def _other_talk(self) -> Iterator[Attempt]:
        """`valid` has only minutes of talk, so `train` adds more."""
        for text, samples in self._talk + self._said("wild", "train"):
            rows = self._rows(samples, 0.7)
            for grammar in self._any_grammars():
                yield Attempt("talk", grammar, rows, "", talk=text)
        for text, samples in self._said("librispeech", "train", 150):
            yield Attempt("talk", "commands", self._rows(samples, 0.8), "", talk=text)

    def _noise(self) -> Iterator[Attempt]:
        """An hour of noises that come, go and overlap."""
        for _ in range(self._scaled(60)):
            samples = np.concatenate(list(changing_noise(self._noises, 60, self._rng)))
            rows = score(
                self._engine, [AudioChunk(within_range(samples), SAMPLE_RATE, 0.0)], ["audio"]
            )
            for grammar in self._any_grammars():
                yield Attempt("noise", grammar, rows, "")
