"""Scenes in which a command does not stand alone: other talkers, hesitations and prompts."""

import csv
from dataclasses import dataclass, replace
from functools import cache, cached_property

import cv2
import numpy as np
from scipy.signal import fftconvolve

from harness.corpus import CORPUS, entries
from harness.recordings import TICK, TICK_SAMPLES, Take, finals, media
from lipwise.frontends.files import read_audio
from lipwise.frontends.media import FRAME_SAMPLES, SAMPLE_RATE, AudioChunk
from lipwise.models.decoding.alignment import align
from lipwise.recognizer.engine import default_engine
from lipwise.recognizer.recognizer import Recognizer
from lipwise.training.evaluation.replay import score
from lipwise.training.noise import excerpt, frame_powers, speech_power

ORDERS = ["yes", "no", "up", "down", "left", "right", "on", "off", "stop", "go"]
_USUAL_POWER, _ROOM_TONE = 4e-3, 3e-4
_audio = cache(read_audio)


@dataclass(frozen=True)
class Scene:
    """`text` is what should be accepted; if it is empty, nothing should."""

    grammar: str
    text: str
    samples: np.ndarray
    pictures: list | None = None

    def media(self):
        if self.pictures:
            return media([Take("", self.text, self.samples, self.pictures)])
        starts = range(0, len(self.samples), 2 * TICK_SAMPLES)
        return [
            AudioChunk(self.samples[at : at + 2 * TICK_SAMPLES], SAMPLE_RATE, at / SAMPLE_RATE)
            for at in starts
        ]

    def events(self, **changes):
        reference = 2 if self.samples.ndim == 2 else None
        settings = default_engine().settings.changed(reference_channel=reference, **changes)
        return list(Recognizer(self.grammar, settings=settings).run(self.media()))

    def outcome(self, events):
        accepted = {final.text for final in finals(events) if not final.rejected}
        return "wrong" if accepted - {self.text} else "right" if accepted else "rejected"


def levelled(samples, below=0.0):
    """Speech at the usual level, or that many dB below it."""
    return samples * np.float32((_USUAL_POWER / speech_power(samples) / 10 ** (below / 10)) ** 0.5)


def trimmed(samples):
    """Without the quiet before and after."""
    powers = frame_powers(samples)
    loud = np.flatnonzero(powers > max(powers.max() / 3000, 4 * np.percentile(powers, 15)))
    first, last = (loud[0], loud[-1]) if len(loud) else (0, len(powers))
    return samples[max(first - 1, 0) * FRAME_SAMPLES : (last + 2) * FRAME_SAMPLES]


def word_spans(text, samples):
    """Where each word lies, in samples, by forced alignment."""
    engine = default_engine()
    rows = score(engine, [AudioChunk(samples, SAMPLE_RATE, 0.0)], ["audio"])
    scores = engine.rows(rows).audio["scores"]
    aligned = align(text.split(), scores, engine.compile().hmm_of)
    return [(start * FRAME_SAMPLES, end * FRAME_SAMPLES) for start, end in aligned.spans]


def faded(samples):
    ramp = np.minimum(np.arange(len(samples), dtype=np.float32) / 160, 1)
    return samples * ramp * ramp[::-1]


class Rooms:
    """Each public method gives up to `count` scenes of one kind, from the speech of `split`."""

    def __init__(self, split, count):
        self._split, self._count = split, count
        self._rng = np.random.default_rng(0)

    def _some(self, items):
        return [items[at] for at in self._rng.permutation(len(items))[: self._count]]

    def _words(self):
        listed = [entry for entry in entries("commands", self._split) if entry.text in ORDERS]
        return [(entry, levelled(_audio(entry.path))) for entry in self._some(listed)]

    def _talk(self, length, below=0.0):
        listed = entries("librispeech", self._split)
        talk = trimmed(_audio(listed[self._rng.integers(len(listed))].path))
        return excerpt(levelled(talk, below), length, self._rng)

    def _joined(self, *parts):
        """Sounds and pauses in seconds, over a faint room tone."""
        sounds = [np.zeros(round(p * SAMPLE_RATE)) if np.isscalar(p) else p for p in parts]
        sound = np.concatenate(sounds)
        return (sound + self._rng.normal(0, _ROOM_TONE, len(sound))).astype(np.float32)

    def _pause(self, longest):
        return self._rng.uniform(0, longest)

    def alone(self):
        return [Scene("commands", e.text, self._joined(1, word, 1.5)) for e, word in self._words()]

    def with_a_talker(self, below, before=2.0):
        """Somebody talks throughout, from `before` seconds ahead of the command's recording."""
        scenes = []
        for entry, word in self._words():
            sound = self._joined(before, word, 2)
            scenes.append(Scene("commands", entry.text, sound + self._talk(len(sound), below)))
        return scenes

    def after_talk(self, pause=1.0):
        scenes = []
        for entry, word in self._words():
            talk = faded(trimmed(self._talk(4 * SAMPLE_RATE)))
            sound = self._joined(0.3, talk, pause, trimmed(word), 1.5)
            scenes.append(Scene("commands", entry.text, sound))
        return scenes

    @cached_property
    def _takes(self):
        listed = entries("grid", self._split)
        strangers = [entry for entry in listed if entry.speaker != "s01"]
        return [Take.of(entry) for entry in self._some(strangers or listed)]

    def in_view_with_a_talker(self, below):
        """The face waits for two seconds before and after its sentence."""
        scenes = []
        for take in self._takes:
            waiting = take.still().pictures[:48]
            pause = len(waiting) * TICK_SAMPLES / SAMPLE_RATE
            sound = self._joined(pause, levelled(take.samples), pause)
            pictures = waiting + take.pictures + waiting
            scenes.append(Scene("grid", take.text, sound + self._talk(len(sound), below), pictures))
        return scenes

    def after_a_photograph(self):
        """Another's portrait, of any size and on either side, is alone in view for one to three
        seconds. The user then appears beside it, and speaks within a second or so.
        """
        scenes, rng = [], self._rng
        portraits = {entry.speaker: entry for entry in entries("grid", "faces")}
        for take in self._takes:
            portrait = Take.of(rng.choice(list(portraits.values()))).pictures[3]
            wall = np.full_like(take.pictures[0], 128)
            scale = rng.uniform(0.7, 1.3) * len(wall) / len(portrait)
            scaled = cv2.resize(portrait, None, fx=scale, fy=scale)
            hung = cv2.getRectSubPix(scaled, wall.shape[::-1], np.divide(scaled.shape[::-1], 2))
            waiting, side = take.still().pictures, rng.choice([-1, 1])
            lead = [wall] * rng.integers(25, 75) + waiting[: 12 * rng.integers(2)]
            pictures = [
                np.hstack([_grainy(hung, rng), own][::side])
                for own in lead + take.pictures + waiting[:24]
            ]
            sound = self._joined(len(lead) * TICK, levelled(take.samples), 24 * TICK)
            scenes.append(Scene("grid", take.text, sound, pictures))
        return scenes

    def over_a_prompt(self):
        """The second channel is what a loudspeaker plays. The first hears it as loud as the user,
        through a room and a sound card's delay, from one to four seconds before the command.
        """
        rooms, scenes = [_audio(path) for path in sorted((CORPUS / "rooms").glob("*.flac"))], []
        for entry, word in self._words():
            sound = self._joined(1.3 + self._pause(3), trimmed(word), 1.5)
            prompt = np.pad(self._talk(len(sound) - 4800), (4800, 0))
            room = np.pad(rooms[self._rng.integers(len(rooms))], (self._rng.integers(1600), 0))
            echo = levelled(fftconvolve(prompt, room)[: len(sound)].astype(np.float32))
            scenes.append(Scene("commands", entry.text, np.column_stack([sound + echo, prompt])))
        return scenes

    def repeated(self):
        scenes = []
        for entry, word in self._words():
            copies = self._rng.integers(2, 4)
            parts = [part for _ in range(copies) for part in (trimmed(word), self._pause(0.1))]
            scenes.append(Scene("commands", entry.text, self._joined(0.5, *parts, 1.5)))
        return scenes

    @cached_property
    def _cut_words(self):
        """Single words of the talk, by their text."""
        wanted, found = {"don't", "not", "never", "of", "some", "come"}, []
        for entry in entries("librispeech", self._split)[:80]:
            samples, words = _audio(entry.path), entry.text.split()
            if wanted & set(words):
                spans = zip(words, word_spans(entry.text, samples), strict=True)
                found += [(word, samples[a:b]) for word, (a, b) in spans if word in wanted]
        return found

    def _led_by(self, sounds, longest_pause, accepted):
        scenes = []
        for entry, word in self._words():
            lead = levelled(faded(sounds[self._rng.integers(len(sounds))]), self._rng.uniform(0, 5))
            sound = self._joined(0.5, lead, self._pause(longest_pause), trimmed(word), 1.5)
            scenes.append(Scene("commands", entry.text if accepted else "", sound))
        return scenes

    def hesitant(self):
        """The corpus has no "uh". The vowel of each "up", drawn out, stands in for it."""
        ups = [entry for entry in entries("commands", self._split) if entry.text == "up"]
        return self._led_by([_drawn_out(_audio(entry.path)) for entry in ups], 0.4, True)

    def negated(self):
        negations = {"don't", "not", "never"}
        sounds = [s for word, s in self._cut_words if word in negations and len(s) > 2400]
        return self._led_by(sounds, 0.15, False)

    def restarted(self):
        """A sentence is broken off after two or three words, and then said whole."""
        scenes = []
        for take in self._takes:
            sound = levelled(take.samples)
            spans = word_spans(take.text, sound)
            start = faded(sound[: spans[self._rng.integers(1, 3)][1]])
            whole = sound[max(spans[0][0] - 800, 0) :]
            scenes.append(Scene("grid", take.text, self._joined(start, self._pause(0.5), whole, 1)))
        return scenes

    def pausing_before_with(self, pause=0.5):
        """Coffee orders, each held to what is heard in it without the pause."""
        grammar = (CORPUS.parent / "grammars" / "barista.jsgf").read_text()
        with (CORPUS / "barista" / "manifest.csv").open() as manifest:
            rows = [row for row in csv.DictReader(manifest) if row["split"] == self._split]
        scenes = []
        for row in self._some([row for row in rows if row["milkAmount"] or row["sugarAmount"]]):
            plain = Scene(grammar, "", _audio(CORPUS / "barista" / row["path"]))
            heard = finals(plain.events(reject=False))[0]
            for word in (word for word in heard.words if word.word == "with"):
                before, after = np.split(plain.samples, [round(word.start * SAMPLE_RATE)])
                sound = self._joined(faded(before), pause, faded(after), 1)
                scenes.append(replace(plain, text=heard.text, samples=sound))
        return scenes


def _grainy(picture, rng):
    return np.uint8((picture + 2 * rng.standard_normal(picture.shape, np.float32)).clip(0, 255))


def _drawn_out(samples):
    """The loudest 80 ms, back and forth for a third of a second."""
    loudest = int(np.convolve(frame_powers(samples), np.ones(4), "valid").argmax()) * FRAME_SAMPLES
    vowel, overlap = samples[loudest : loudest + 4 * FRAME_SAMPLES], FRAME_SAMPLES
    window = np.minimum(np.arange(len(vowel)) / overlap, 1)
    sound = np.zeros(5 * (len(vowel) - overlap) + overlap, np.float32)
    for at in range(5):
        part = vowel[:: -1 if at % 2 else 1] * np.sqrt(window * window[::-1])
        sound[at * (len(vowel) - overlap) :][: len(vowel)] += part
    return sound
