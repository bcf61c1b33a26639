"""A new face: enrolment, learning while it is quiet, bad pictures, offsets and who is speaking."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import typer

from harness.corpus import entries
from harness.recordings import Take, babble, finals, heard, listening, media, separately, wer
from lipwise.recognizer.engine import Engine, default_engine
from lipwise.recognizer.learning.enrolment import enrol_phrase
from lipwise.training.evaluation.statistics import word_errors
from lipwise.training.noise import at_snr, excerpt


def after(lead, takes, video_late=0.0, **options):
    """The error rate on `takes`, in one stream that `lead` has opened."""
    recognizer = listening(**options)
    found = finals(recognizer.run(media([*lead, *takes], video_late=video_late)))
    starts = np.cumsum([len(take.pictures) / 25 for take in [*lead, *takes]])
    texts = [[] for _ in starts]
    for final in found:
        for word in final.words:
            texts[min(np.searchsorted(starts, word.start, "right"), len(starts) - 1)].append(
                word.word
            )
    return wer(takes, [" ".join(words) for words in texts[len(lead) :]])


def covered(take):
    height, width = take.pictures[0].shape
    corners = (width // 4, int(height * 0.64)), (3 * width // 4, height)
    return take.showing([cv2.rectangle(p.copy(), *corners, 200, cv2.FILLED) for p in take.pictures])


def bad_pictures(takes):
    print("clean, audio alone:", separately(takes, streams=["audio"]))
    changes = {
        "its own picture": lambda take, _: take,
        "black": lambda take, _: take.showing([take.pictures[0] * 0]),
        "frozen": lambda take, _: take.showing(take.pictures[30:31]),
        "covered": lambda take, _: covered(take),
        "mismatched": lambda take, other: take.showing(other.pictures),
    }
    for name, change in changes.items():
        others = takes[7:] + takes[:7]
        print(f"clean, {name}:", separately(list(map(change, takes, others, strict=True))))


def outcomes(takes, **options):
    counts = Counter()
    for take in takes:
        found = finals(listening(reject=True, **options).run(media([take])))
        text = heard(found)
        reason = next((final.reason for final in found if final.reason), "nothing")
        counts["right" if text == take.text else "wrong" if text else f"rejected: {reason}"] += 1
        counts["wrong words"] += word_errors(take.text, text) if text else 0
    return dict(sorted(counts.items()))


def false_commands(takes, profile, minutes, noise):
    """A face at rest, in babble that changes its level every three seconds."""
    rng, recognizer, accepted = np.random.default_rng(0), listening(profile=profile, reject=True), 0
    for number in range(minutes * 20):
        take = takes[number // 10 % len(takes)].still()
        sound = at_snr(excerpt(noise, len(take.samples), rng), 1, rng.uniform(12, 50))
        for item in media([replace(take, samples=sound)], recognizer.time):
            accepted += bool(heard(recognizer.push(item)))
    print(f"a resting face in babble: {accepted} false commands in {minutes} minutes")


def main(folds: Path | None = None, minutes: int = 60) -> None:
    """`folds` is that folder of a rebuild's work, for the network that has half of the words."""
    enrolling, new = ([Take.of(e) for e in entries("grid", s, "s04")] for s in ("enrol", "test"))
    known = [Take.of(entry) for entry in entries("grid", "test", "s01")[:30]]
    noisy, recognizer = [take.in_babble(-6) for take in new], listening(reject=True, learn=False)
    for take in enrolling:
        enrol_phrase(recognizer, take.text, media([take]))
    profile = recognizer.profile()
    print(f"s04 enrolled with {profile.phrases} phrases; {recognizer.benefit()}")
    print("s04 at -6 dB, audio alone:", separately(noisy, streams=["audio"]))
    for name, own in (("not enrolled", None), ("enrolled", profile)):
        print(f"s04 {name}, video alone:", separately(new, profile=own, streams=["video"]))
        print(f"s04 {name}, fused at -6 dB:", separately(noisy, profile=own))
    print("one stream, no learning:", after(enrolling, noisy, learn=False))
    print("one stream, overhearing:", after(enrolling, noisy))
    print("one stream, enrolled:", after(enrolling, noisy, learn=False, profile=profile))
    for late in (0.0, 0.2, -0.2):
        rate = after(known[:5], [take.in_babble(-6) for take in known[5:]], late, learn=False)
        print(f"s01 at -6 dB, pictures {late:+} s:", rate)
    bad_pictures(new + known)
    if folds:
        engine = Engine(default_engine().settings.changed(model=folds / "words"))
        # Any grammar of mostly unknown words is weighed like this.
        rule = engine.bundle.rules["default"].model_copy(update={"vocabulary": []})
        engine = Engine(bundle=engine.bundle.model_copy(update={"rules": {"default": rule}}))
        print("half the words left out, clean:", separately(new + known, engine=engine))
        for streams in (["audio"], ["video"], ["audio", "video"]):
            print(
                f"half the words left out, s04 at -6 dB, {streams}:",
                separately(noisy, engine=engine, streams=streams),
            )
    print("a voice over a still face:", outcomes([take.still() for take in new + known]))
    print("the face's own voice:", outcomes(new + known))
    print(
        "silent mouthing:",
        outcomes(
            [replace(t, samples=np.resize(t.samples[:3000], len(t.samples))) for t in new + known]
        ),
    )
    for snr in (None, 10, 0, -6, -12):
        takes = new if snr is None else [take.in_babble(snr) for take in new]
        print(f"s04 enrolled, babble {snr}:", outcomes(takes, profile=profile))
    false_commands(new, profile, minutes, babble())


if __name__ == "__main__":
    typer.run(main)
