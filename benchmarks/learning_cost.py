"""What a stream costs once it has learned 100 phrases and goes on learning, against with none."""

import time

from benchmarks.camera import as_jpeg
from harness.corpus import entries
from harness.recordings import Take, media
from lipwise.recognizer.engine import default_engine
from lipwise.recognizer.recognizer import Recognizer

PHRASES, TESTED = 100, 12


def seconds(recognizer, take):
    items, start = media([take], recognizer.time), time.process_time()
    for item in items:
        recognizer.push(item)
    return time.process_time() - start


def main() -> None:
    learning = Recognizer("grid")
    plain = Recognizer("grid", settings=default_engine().settings.changed(learn=False))
    for entry in entries("grid", "train")[::4]:
        seconds(learning, Take.of(entry))
        if (profile := learning.profile()) and profile.phrases >= PHRASES:
            break
    print(f"{profile.phrases} phrases, {len(profile.examples)} examples")
    takes = [Take.of(entry) for entry in entries("grid", "valid")[: TESTED + 1]]
    for name, tested in (("clean", takes), ("0 dB babble", [t.in_babble(0) for t in takes])):
        # They take turns, so that a busy machine slows both alike. The first clip warms them up.
        filmed = [as_jpeg(take, 640, 480) for take in tested]
        spent = [[seconds(one, take) for one in (learning, plain)] for take in filmed][1:]
        learned, none = (sum(column) / (3 * TESTED) for column in zip(*spent, strict=True))
        print(f"{name}: {learned:.4f} against {none:.4f}, a ratio of {learned / none:.2f}")


if __name__ == "__main__":
    main()
