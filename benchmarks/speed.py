"""CPU cost of sound alone beside pocketsphinx, and how it grows with the input and the grammar."""

import random
import time
import tracemalloc
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import typer

from benchmarks.material import Clip
from benchmarks.peers import Pocketsphinx
from harness.corpus import entries
from harness.recordings import Take
from lipwise.models.grammar.lexicon import _lines
from lipwise.recognizer.engine import default_engine
from lipwise.recognizer.recognizer import Recognizer


def cost(work: Callable[[], object], seconds: float, repeats: int = 3) -> float:
    """CPU seconds of the whole process per second of media; the best of a few runs."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times) / seconds


def recognize(streams: Iterable[list], grammar: object = "grid") -> None:
    for stream in streams:
        for _ in Recognizer(grammar).run(stream):
            pass


def growth(clips: list[Clip]) -> None:
    for repeats in (1, 10):
        chunks = Clip("", "", np.concatenate([clip.samples for clip in clips] * repeats)).chunks()
        used = cost(partial(recognize, [chunks]), len(chunks) / 50, 1)
        tracemalloc.start()
        recognize([chunks])
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"{len(chunks) / 50:.0f} s of sound: {used:.4f} CPU s/s, peak {peak:.1f} MB")
    rng, words = random.Random(0), [line.split()[0].decode() for line in _lines()[::25]]
    chunks = Clip("", "", np.concatenate([clip.samples for clip in clips])).chunks()
    for count in (50, 500, 5000):
        phrases = [" ".join(rng.sample(words, rng.randint(2, 5))) for _ in range(count)]
        compiling = cost(partial(default_engine().compile, phrases), 1, 1)
        size = sum(table.nbytes for table in default_engine().compile(phrases).graph.tables) / 1e6
        used = cost(partial(recognize, [chunks], phrases), len(chunks) / 50, 1)
        print(f"{count} phrases: compiled in {compiling:.2f} s, {size:.1f} MB, {used:.4f} CPU s/s")


def main(clips: int = 20) -> None:
    takes = [Take.of(entry) for entry in entries("grid", "test")[::-5][:clips]]
    seconds, sphinx = sum(len(take.pictures) for take in takes) / 25, Pocketsphinx("grid")
    print("| Sound | Lipwise, CPU s/s | pocketsphinx | Ratio |\n|---|---|---|---|")
    for name, sounds in (("clean", takes), ("0 dB babble", [t.in_babble(0) for t in takes])):
        chunked = [Clip("", "", take.samples).chunks() for take in sounds]
        theirs = cost(lambda sounds=sounds: [sphinx(take.samples) for take in sounds], seconds)
        ours = cost(partial(recognize, chunked), seconds)
        print(f"| {name} | {ours:.4f} | {theirs:.4f} | {ours / theirs:.2f} |", flush=True)
    growth([Clip("", "", take.samples) for take in takes[:10]])


if __name__ == "__main__":
    typer.run(main)
