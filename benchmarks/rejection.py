"""What must not be accepted: near misses, talk and noise.

Each near miss is also tried with a grammar that has what was said, since rejecting all is no skill.
"""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from benchmarks.material import BARISTA_GRAMMAR, Clip, Material, vocabulary
from benchmarks.trials import Run, Source, calibration, header, row, run_parts, trial
from lipwise.frontends.media import SAMPLE_RATE, AudioChunk, Floats
from lipwise.recognizer.events import Final
from lipwise.recognizer.recognizer import Recognizer
from lipwise.training.evaluation.outcomes import Judged
from lipwise.training.noise import changing_noise

# A clip, a grammar that has only something like it, and one that also has what it says.
type NearMiss = tuple[Clip, Source, Source]

_OTHER_PHRASES = ["open the garage", "what time is it", "cancel"]
_OPPOSITES = {
    ("turn on the {}", "turn off the {}"): ("light", "oven", "pump"),
    ("switch the {} on", "switch the {} off"): ("fan", "heating", "radio"),
    ("lock the {}", "unlock the {}"): ("front door", "car", "gate", "window"),
    ("enable the {}", "disable the {}"): ("camera",),
    ("connect the {}", "disconnect the {}"): ("battery",),
    ("arm the {}", "disarm the {}"): ("alarm",),
    ("mute the {}", "unmute the {}"): ("speaker",),
    ("increase the {}", "decrease the {}"): ("speed",),
}
_TEENS = ("thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen")
_TENS = ("thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_CONFUSABLE = dict(zip(_TEENS + _TENS, _TENS + _TEENS, strict=True))
_CARRIERS = ("set a timer for {} minutes", "move to aisle {}")
# By slot: the rule of barista's grammar, and the words that tell its values apart.
_SLOT_WORDS = {
    "size": ("size", "small medium large eight twelve sixteen twenty"),
    "roast": ("roast", "light medium dark"),
    "numberofshots": ("shots", "single double triple"),
    "coffeedrink": ("drink", "americano cappuccino espresso latte mocha drip house iced"),
    "milkamount": ("milk", "skim whole soy almond cream"),
    "sugaramount": ("sugar", "brown sweetener"),
}


def _against(clip: Clip, other: str) -> NearMiss:
    return clip, [other, *_OTHER_PHRASES], [other, clip.text, *_OTHER_PHRASES]


def _near_misses(run: Run, title: str, kinds: dict[str, Iterable[NearMiss]]) -> None:
    def rows() -> Iterator[tuple[str, list[Judged]]]:
        for name, found in kinds.items():
            # Sorted by grammar, so that each is compiled once.
            misses = sorted(found, key=lambda miss: str(miss[1]))
            yield name, [trial(clip, lacking, []) for clip, lacking, _ in misses]
            distinct = {clip.name: (clip, whole) for clip, _, whole in misses}
            yield "↳ in the grammar", [trial(*pair) for pair in distinct.values()]

    calibration(run.table(title, rows()))


def _on_and_off(material: Material) -> Iterator[NearMiss]:
    for clip in material.clips("commands"):
        if clip.text in ("on", "off"):
            yield clip, sorted(vocabulary("commands") - {clip.text}), "commands"


def _synthetic_opposites(material: Material) -> Iterator[NearMiss]:
    pairs = [[form.format(t) for form in forms] for forms, ts in _OPPOSITES.items() for t in ts]
    for pair in pairs[:: material.every]:
        for said, other in (pair, pair[::-1]):
            yield from (_against(clip, other) for clip in material.synthetic(said))


def opposites(run: Run) -> None:
    kinds = {
        '"On" and "off", real': _on_and_off(run.material),
        "Sentences, synthetic": _synthetic_opposites(run.material),
    }
    _near_misses(run, "Opposites, with only one in the grammar", kinds)


def _real_teens(material: Material) -> Iterator[NearMiss]:
    for clip in material.clips("an4"):
        words = clip.text.split()
        for place, word in enumerate(words):
            if other := _CONFUSABLE.get(word):
                yield _against(clip, " ".join([*words[:place], other, *words[place + 1 :]]))


def _synthetic_teens(material: Material) -> Iterator[NearMiss]:
    for carrier in _CARRIERS:
        for said, other in list(_CONFUSABLE.items())[:: material.every]:
            for clip in material.synthetic(carrier.format(said)):
                yield _against(clip, carrier.format(other))


def teens(run: Run) -> None:
    kinds = {"AN4, real": _real_teens(run.material), "Synthetic": _synthetic_teens(run.material)}
    _near_misses(run, "Teens against tens, with only one in the grammar", kinds)


def _digit_grammar(length: int) -> str:
    digits = " | ".join(sorted(vocabulary("digits")))
    return f"#JSGF V1.0; grammar code; public <code> = {'<d> ' * length}; <d> = {digits};"


def digits(run: Run) -> None:
    misses = [
        (clip, _digit_grammar(length), _digit_grammar(said))
        for clip in run.material.within("an4", "digits")
        for said in [len(clip.text.split())]
        for length in {3, 4, said - 2, said - 1}
        if 3 <= length < said
    ]
    _near_misses(run, "Digit strings longer than the grammar's", {"AN4, real": misses})


def _without_a_value(clip: Clip, grammar: str) -> Iterator[NearMiss]:
    choices = [
        (rule, word)
        for slot, (rule, words) in _SLOT_WORDS.items()
        for word in clip.slots[slot].split()
        if word in words.split()
    ]
    if choices:
        rule, word = choices[clip.rng().integers(len(choices))]
        line = re.findall(rf"(?m)^<{rule}> =.*", grammar)[0]
        yield clip, grammar.replace(line, re.sub(rf"\b{word}\b", "<VOID>", line)), grammar


def slots(run: Run) -> None:
    grammar = BARISTA_GRAMMAR.read_text()
    misses = [m for clip in run.material.clips("barista") for m in _without_a_value(clip, grammar)]
    _near_misses(run, "A slot's value dropped from the grammar", {"Barista, real": misses})


def _false_commands(title: str, grammars: Iterable[str], sounds: list[Floats], run: Run) -> None:
    """One unbroken stream."""
    header(f"{title}, `{run.material.split}`", "Grammar", "Minutes", "Accepted", "Unsure")
    for grammar in grammars:
        recognizer = Recognizer(BARISTA_GRAMMAR.read_text() if grammar == "barista" else grammar)
        chunks = (AudioChunk(sound, SAMPLE_RATE, recognizer.time) for sound in sounds)
        finals = [event for event in recognizer.run(chunks) if isinstance(event, Final)]
        accepted = [final for final in finals if not final.rejected]
        row(grammar, f"{recognizer.time / 60:.0f}", len(accepted), sum(f.unsure for f in finals))
        for final in accepted if run.errors else []:
            print(f'- "{final.text}" at {final.confidence:.2f}, after {final.time:.0f} s')


def talk(run: Run) -> None:
    sounds = [clip.samples for clip in run.material.clips("librispeech")]
    _false_commands(
        "False commands in read speech", ("commands", "machine", "barista"), sounds, run
    )


def noise(run: Run) -> None:
    noises, seconds = list(run.material.noises.values()), 3600 // run.material.every
    sounds = list(changing_noise(noises, seconds, np.random.default_rng(0)))
    _false_commands("False commands in silence and changing noise", ["commands"], sounds, run)


if __name__ == "__main__":
    run_parts(opposites, teens, digits, slots, talk, noise)
