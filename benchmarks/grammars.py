"""Numbers, strings, Home Assistant's sentences, and what it costs to change a list or a grammar."""

import json
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

import numpy as np

from benchmarks.material import Clip, Material
from benchmarks.trials import Run, header, row, run_parts, trial
from harness.homes import DEVICES, ROOMS, english_home
from lipwise.frontends.media import FRAME_SAMPLES
from lipwise.models.grammar.lexicon import _lines, is_listed
from lipwise.models.grammar.text_normalisation import spoken_words
from lipwise.recognizer.engine import default_engine
from lipwise.recognizer.recognizer import Recognizer

PICK = "public <pick> = pick <0..999> {count};"
# As the real recordings have them.
NUMBER = "public <number> = [enter] {} <0..999> {count};"
_REAL_NUMBERS = {"AN4": "an4", "Speech Commands": "commands", "LibriSpeech": "librispeech"}
MENU = "public <order> = (add [<1..99> {count}] | remove) <product> {item}; <product> = tea;"
_HOME_COMMANDS = (
    "turn on the {light}",
    "switch off the {switch}",
    "turn the {room} lights off",
    "set the {light} brightness to {number} percent",
    "open the {cover}",
    "close the curtains in the {room}",
    "set the {room} temperature to {number} degrees",
    "set a timer for {number} minutes",
)


def _said(number: int, rng: random.Random) -> str:
    """In one of the ways that people do."""
    hundreds, rest = (" ".join(spoken_words(str(part))) for part in divmod(number, 100))
    ways = [" ".join(spoken_words(str(number)))]
    if number > 100 and number % 100:
        ways += [
            f"{hundreds} hundred and {rest}",
            f"{hundreds} {'oh ' * (number % 100 < 10)}{rest}",
            " ".join(spoken_words(" ".join(str(number)))),
        ]
    return rng.choice(ways)


def _numbers_in(words: list[str]) -> Iterator[slice]:
    """From left to right, each as long as it can be."""
    grammar, start = default_engine().compile(PICK), 0
    while start < len(words):
        stops = range(min(start + 5, len(words)), start, -1)
        stop = next((to for to in stops if grammar.meanings(["pick", *words[start:to]])), None)
        if stop:
            yield slice(start, stop)
        start = stop or start + 1


def _cut_out(material: Material, clip: Clip) -> Iterator[Clip]:
    words = clip.text.split()
    places = list(_numbers_in(words))
    for place in places if places and (spans := material.word_spans(clip)) else ():
        start, stop = spans[place][0][0] * FRAME_SAMPLES, spans[place][-1][1] * FRAME_SAMPLES
        sound = np.concatenate([clip.room_tone(0.4), clip.samples[start:stop], clip.room_tone(0.4)])
        yield Clip(f"{clip.name}/{place.start}", " ".join(words[place]), sound)


def numbers(run: Run) -> None:
    """A number that is cut out of fluent speech may lose part of a sound, or keep a neighbour's."""
    material, rng, grammar = run.material, random.Random(0), default_engine().compile(NUMBER)
    texts = [f"pick {_said(number, rng)}" for number in range(1000)][:: material.every]
    clips: dict[str, list[Clip]] = defaultdict(list)
    for name, corpus in _REAL_NUMBERS.items():
        for clip in material.clips(corpus):
            if grammar.meanings(clip.text.split()):
                clips[f"Real: {name}, said alone"].append(clip)
            else:
                clips[f"Real: {name}, cut out"] += _cut_out(material, clip)
    rows = {
        name: [trial(clip, NUMBER) for clip in found]
        for name, found in sorted(clips.items())
        if found
    }
    rows["Synthetic"] = [trial(clip, PICK) for text in texts for clip in material.synthetic(text)]
    run.table("Numbers from 0 to 999", rows.items())


def strings(run: Run) -> None:
    """Of any length, so that a letter or digit may also be lost or added."""
    material, rows = run.material, []
    for kind in ("letter", "digit"):
        grammar = f"public <code> = <{kind}>+;"
        meanings = default_engine().compile(grammar).meanings
        clips = [clip for clip in material.clips("an4") if meanings(clip.text.split())]
        for name, heard in (("clean", clips), ("5 dB babble", material.in_babble(clips, 5))):
            rows.append((f"{kind.title()}s, {name}", [trial(clip, grammar) for clip in heard]))
    run.table("AN4's strings", rows)


def _home_clips(run: Run) -> list[Clip]:
    rng, texts = random.Random(0), []
    for command in _HOME_COMMANDS * 6:
        room = rng.choice(ROOMS)
        devices = {
            kind: f"{room} {name}" for name, kind in rng.sample([*DEVICES.items()], len(DEVICES))
        }
        text = command.format(room=room, number=rng.randint(2, 99), **devices)
        texts.append(" ".join(spoken_words(text.replace("LED", "L E D"))))
    return [clip for text in texts[:: run.material.every] for clip in run.material.synthetic(text)]


def _seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def home(run: Run) -> None:
    engine, text, clips = default_engine(), json.dumps(english_home()), _home_clips(run)
    compiling = _seconds(partial(engine.compile, text))
    run.table("Home Assistant, 200 devices", [("Synthetic", [trial(c, text) for c in clips])])
    header("Its cost", "Grammar", "Compiling, s", "CPU s/s")
    sound = sum(len(clip.samples) / clip.rate for clip in clips)
    for name, source in (
        ("Home Assistant", text),
        ("Just these sentences", [c.text for c in clips]),
    ):
        streams = [Recognizer(source).run(clip.chunks()) for clip in clips]
        cost = sum(_seconds(partial(list, stream)) for stream in streams) / sound
        row(name, f"{compiling:.2f}" if source is text else "", f"{cost:.4f}")


def changes(run: Run) -> None:
    """Each list has new words, so nothing comes from a cache. Speech is in progress throughout."""
    rng, words = random.Random(0), [line.split()[0].decode() for line in _lines()]
    blends = (rng.choice(words)[:4] + rng.choice(words)[-4:] for _ in words)
    unlisted = [word for word in blends if not is_listed(word)]
    recognizer, others = Recognizer(MENU), list(map(default_engine().compile, ("machine", NUMBER)))
    for chunk in run.material.synthetic("add twenty five")[0].chunks()[:60]:
        recognizer.push(chunk)

    def replacing(vocabulary: list[str]) -> float:
        entries = [" ".join(rng.sample(vocabulary, rng.randint(1, 3))) for _ in range(1000)]
        return _seconds(partial(recognizer.set_list, "product", entries))

    # Enough changes that one would meet a full garbage collection, if they brought any about.
    times = {
        "Replace 1,000 entries": [replacing(words) for _ in range(130)],
        "The same, with no word in the dictionary": [replacing(unlisted) for _ in range(30)],
        "Switch grammars": [
            _seconds(partial(recognizer.set_grammar, each)) for each in others * 25
        ],
    }
    header("Changes in mid-stream, CPU ms", "", "Trials", "Median", "Most")
    for name, took in times.items():
        row(name, len(took), f"{1000 * median(took):.1f}", f"{1000 * max(took):.1f}")


if __name__ == "__main__":
    run_parts(numbers, strings, home, changes)
