"""CPU of the library with sound alone beside Rhino, and what the second pass adds."""

import multiprocessing
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil

from benchmarks.material import BARISTA_GRAMMAR, Clip
from benchmarks.peers import Rhino
from benchmarks.trials import Run, Source, accepting, header, row, run_parts
from lipwise.configs.settings import load_settings
from lipwise.frontends.media import SAMPLE_RATE, AudioChunk, Floats
from lipwise.models.grammar.meaning import Meaning
from lipwise.recognizer.engine import Engine, default_engine
from lipwise.recognizer.events import Final
from lipwise.recognizer.recognizer import Recognizer
from lipwise.recognizer.stages.verdict import Verdict
from lipwise.service.workers.launching import WORKER_ENVIRONMENT
from lipwise.service.workers.warmup import warm_up
from lipwise.training.evaluation.statistics import Share
from lipwise.training.noise import at_snr, changing_noise, excerpt, speech_power

_ORDER_EVERY, _SHIFT_SNR, _SPEECH_POWER = 30, 15, 4e-3
_SHIFT_ORDERS, _NOISE_SECONDS = 40, 600
_ENGINE_NOISE = {"valid": "boat", "test": "volvo"}
# A whole number of our 20 ms chunks and of Rhino's 32 ms frames.
_COMMON_SAMPLES = 2560


def _levelled(clip: Clip, length: int) -> Clip:
    samples = clip.samples * (_SPEECH_POWER / speech_power(clip.samples)) ** 0.5
    return clip.sounding(np.pad(samples, (0, length - len(samples) + -length % _COMMON_SAMPLES)))


def _shift(run: Run) -> Iterator[Clip]:
    clips = run.material.clips("barista")[: max(_SHIFT_ORDERS // run.material.every, 1)]
    orders = [_levelled(clip, _ORDER_EVERY * SAMPLE_RATE) for clip in clips]
    recorded = run.material.noises[_ENGINE_NOISE[run.material.split]]
    noise = excerpt(recorded, len(orders) * len(orders[0].samples), np.random.default_rng(0))
    pieces = np.split(at_snr(noise, _SPEECH_POWER, _SHIFT_SNR), len(orders))
    for order, piece in zip(orders, pieces, strict=True):
        yield order.sounding(order.samples + piece)


def _beside_rhino(name: str, orders: Iterable[Clip]) -> None:
    """One stream each. They take turns, so that a change in the machine's pace hits both."""
    grammar, spent, right = BARISTA_GRAMMAR.read_text(), np.zeros(2), []
    recognizer = Recognizer(grammar)
    with closing(Rhino()) as rhino:
        for order in orders:
            chunks = [replace(c, time=c.time + recognizer.time) for c in order.chunks()]
            frames, marks = rhino.frames(order.samples), [time.process_time()]
            events = [event for chunk in chunks for event in recognizer.push(chunk)]
            marks.append(time.process_time())
            theirs = rhino(frames)
            spent += np.diff([*marks, time.process_time()])
            ours = [e.slots for e in events if isinstance(e, Final) and not e.rejected]
            heard = ([Meaning(slots=slots) for slots in found] for found in (ours, theirs))
            right.append([accepting(order, grammar, one).outcome == "right" for one in heard])
    costs = (f"{cost:.4f}" for cost in spent / recognizer.time)
    shares = (Share.of(int(count), len(right)) for count in np.sum(right, axis=0))
    row(
        name,
        f"{recognizer.time / 60:.0f}",
        *costs,
        f"{spent[0] / spent[1]:.2f}",
        len(right),
        *shares,
    )


def shift(run: Run) -> None:
    orders = run.material.clips("barista")
    # Loading networks and kernels belongs to start-up.
    warm_up(default_engine())
    list(Recognizer(BARISTA_GRAMMAR.read_text()).run(orders[0].chunks()))
    columns = ("", "Minutes", "Lipwise", "Rhino", "Ratio", "Orders", "Lipwise right", "Rhino right")
    header(f"CPU seconds per second, `{run.material.split}`", *columns)
    _beside_rhino(
        f"An order every {_ORDER_EVERY} s, over an engine at {_SHIFT_SNR} dB", _shift(run)
    )
    _beside_rhino("Orders back to back", (_levelled(clip, len(clip.samples)) for clip in orders))


def _second_passes(sounds: Iterable[Floats], grammar: Source) -> Iterator[float]:
    """The CPU seconds of each second pass with its verdict, in one stream."""
    verdicts: list[Verdict] = []
    recognizer = Recognizer(grammar, defer=True, on_verdict=lambda _, one: verdicts.append(one))
    spent = 0.0
    for sound in sounds:
        recognizer.push(AudioChunk(sound, SAMPLE_RATE, recognizer.time))
        while recognizer.deferred:
            start = time.process_time()
            recognizer.resume()
            spent += time.process_time() - start
            if any(one.n_best and one.n_best.reheard for one in verdicts):
                yield spent
            spent *= not verdicts
            verdicts.clear()


def _in_chunks(clips: Iterable[Clip]) -> Iterator[Floats]:
    for clip in clips:
        followed = clip.sounding(np.concatenate([clip.samples, clip.room_tone(1.5)]))
        yield from (chunk.samples for chunk in followed.chunks())


def second_pass(run: Run) -> None:
    material, orders = run.material, BARISTA_GRAMMAR.read_text()
    tasks = [
        ("Single commands", material.within("commands", "commands")[::8], "commands"),
        ("GRID's three-second clips", material.clips("grid"), "grid"),
        ("Orders", material.clips("barista"), orders),
        (
            "Orders in kitchen noise",
            list(map(material.in_kitchen, material.clips("barista"))),
            orders,
        ),
    ]
    warm_up(default_engine())
    title = f"CPU of the second pass and the verdict, in ms, `{material.split}`"
    header(title, "", "Commands", "Runs", "Mean per command", "Median per run", "95%")
    for name, clips, grammar in tasks:
        list(_second_passes(_in_chunks(clips[:1]), grammar))
        spent = 1000 * np.array(list(_second_passes(_in_chunks(clips), grammar)))
        figures = (spent.sum() / len(clips), *np.percentile(spent, [50, 95]))
        row(name, len(clips), len(spent), *(f"{figure:.0f}" for figure in figures))
    noises, seconds = list(material.noises.values()), _NOISE_SECONDS // material.every
    runs = list(
        _second_passes(changing_noise(noises, seconds, np.random.default_rng(0)), "commands")
    )
    print(f"\nIn {seconds} s of silence and changing noise, it ran {len(runs)} times.")


def _megabytes(model: Path, orders: list[Clip]) -> float:
    engine = Engine(load_settings().recognizer.changed(model=model))
    for order in orders:
        list(Recognizer(BARISTA_GRAMMAR.read_text(), engine=engine).run(order.chunks()))
    return psutil.Process().memory_info().rss / 1e6


def memory(run: Run) -> None:
    """Fresh processes recognize the longest orders, with and without the second pass. In so much
    noise they reach its large encoder.
    """
    orders = sorted(run.material.clips("barista"), key=lambda clip: -len(clip.samples))[:5]
    orders += [run.material.in_kitchen(order, 0) for order in orders]
    bundle = default_engine().bundle
    for name, environment in (("a worker", WORKER_ENVIRONMENT), ("another process", {})):
        sizes = []
        for kept in (bundle, bundle.model_copy(update={"second_pass": None})):
            with (
                patch.dict("os.environ", environment),
                tempfile.TemporaryDirectory() as folder,
                multiprocessing.get_context("spawn").Pool(1) as pool,
            ):
                kept.save(Path(folder))
                sizes.append(pool.apply(_megabytes, (Path(folder), orders)))
        print(f"\nThe second pass adds {sizes[0] - sizes[1]:.0f} MB, resident, to {name}.")


if __name__ == "__main__":
    run_parts(shift, second_pass, memory)
