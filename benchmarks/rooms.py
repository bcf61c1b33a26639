"""With default settings: commands among other talkers, disfluencies and prompts; and keywords."""

import time
from collections.abc import Iterable

import numpy as np
import typer

from benchmarks.material import Material
from benchmarks.peers import Rhino
from harness.corpus import CORPUS
from harness.recordings import finals
from harness.rooms import Rooms, Scene, word_spans
from lipwise.frontends.media import SAMPLE_RATE
from lipwise.recognizer.engine import default_engine
from lipwise.recognizer.recognizer import Recognizer
from lipwise.training.evaluation.statistics import error_rate
from lipwise.training.noise import mix, read_noises

app = typer.Typer(add_completion=False)

SHORT_KEYWORDS = ["stop", "left"]


def share(outcomes: Iterable[bool]) -> str:
    counts = list(map(int, outcomes))
    return f"{error_rate(counts, [1] * len(counts))}%"


@app.command()
def scenes(split: str = "test", count: int = 200, only: str = "") -> None:
    """`only` picks the scenes whose name has that text."""
    rooms = Rooms(split, count)
    kinds = {
        "a command alone": rooms.alone,
        "a talker 20 dB quieter": lambda: rooms.with_a_talker(20),
        "a talker 15 dB quieter": lambda: rooms.with_a_talker(15),
        "one second after talk": rooms.after_talk,
        "a face in view, and a talker 10 dB quieter": lambda: rooms.in_view_with_a_talker(10),
        "a photograph in view first": rooms.after_a_photograph,
        "a hesitation": rooms.hesitant,
        "said two or three times": rooms.repeated,
        "a false start": rooms.restarted,
        "over a prompt, with its reference": rooms.over_a_prompt,
        "negated, so that accepting it is wrong": rooms.negated,
        'half a second added before "with"': rooms.pausing_before_with,
    }
    for name, make in kinds.items():
        if only not in name:
            continue
        outcomes = [scene.outcome(scene.events()) for scene in make()]
        right, wrong = (share(o == wanted for o in outcomes) for wanted in ("right", "wrong"))
        print(f"{name}: {right} right and {wrong} wrong, of {len(outcomes)}", flush=True)


def spotted(keywords: list[str], samples: np.ndarray) -> list[tuple[str, float]]:
    """Each keyword's text, and how much sound had come when it was reported."""
    recognizer = Recognizer(settings=default_engine().settings.changed(keywords=keywords))
    events = recognizer.run(Scene("", "", samples).media())
    return [(event.text, recognizer.time) for event in events if event.type == "keyword"]


@app.command()
def keywords(split: str = "test", snr: float = 10.0) -> None:
    material, rng = Material(split), np.random.default_rng(0)
    folder = CORPUS / "noise" / ("test" if split == "test" else "train")
    noises, clips = list(read_noises([folder]).values()), material.clips("keywords")
    long = sorted({clip.text for clip in clips})
    short = [clip for clip in material.clips("commands") if clip.text in SHORT_KEYWORDS]
    for texts, said in ((long, clips), (SHORT_KEYWORDS, short)):
        missed, delays = [], []
        for number, clip in enumerate(said):
            padded = np.pad(clip.samples, SAMPLE_RATE // 2)
            found = spotted(texts, mix(padded, noises[number % len(noises)], snr, rng))
            times = [when for text, when in found if text == clip.text]
            missed.append(not times)
            delays += [t - word_spans(clip.text, padded)[-1][1] / SAMPLE_RATE for t in times[:1]]
        median, late = np.percentile(delays, [50, 95]) * 1000
        print(f"{texts} at {snr:g} dB: {share(missed)} of {len(said)} missed")
        print(f"  reported {median:.0f} ms after the word (median), {late:.0f} ms (95%)")
    talk, everything = material.clips("librispeech"), long + SHORT_KEYWORDS
    false = [
        text
        for clip in talk
        for text, _ in spotted(everything, clip.samples)
        if f" {text}" not in f" {clip.text}"
    ]
    hours = sum(len(clip.samples) for clip in talk) / SAMPLE_RATE / 3600
    print(f"false alarms in {hours:.2f} h of talk:", {k: false.count(k) for k in everything})


@app.command()
def talk(split: str = "test", rhino: bool = True) -> None:
    """False commands in continuous talk at several levels, and its cost beside Rhino's."""
    sound = np.concatenate([clip.samples for clip in Material(split).clips("librispeech")])
    seconds = len(sound) / SAMPLE_RATE
    Scene("commands", "", sound[: 10 * SAMPLE_RATE]).events()
    for below in (0, 15, 30):
        media = Scene("commands", "", sound * np.float32(10 ** (-below / 20))).media()
        start = time.process_time()
        found = finals(Recognizer("commands").run(media))
        cost = (time.process_time() - start) / seconds
        accepted = [final.text for final in found if not final.rejected]
        print(f"{-below} dB, {seconds / 3600:.2f} h: accepted {accepted}; {cost:.4f} CPU s/s")
    if rhino:
        peer = Rhino()
        frames, start = peer.frames(sound), time.process_time()
        peer(frames)
        print(f"Rhino: {(time.process_time() - start) / seconds:.4f} CPU s/s")
        peer.close()


if __name__ == "__main__":
    app()
