"""The CPU that the camera adds, beside MediaPipe's face mesh on every picture.

    python -m venv PEER && PEER/bin/pip install mediapipe==0.10.21
    python -m benchmarks.camera PEER/bin/python

Our cost includes decoding the JPEGs, and face mesh's does not.
"""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import typer

from harness.corpus import CORPUS, entries
from harness.recordings import TICK, Take, media
from lipwise.frontends.files import read_audio
from lipwise.frontends.media import AudioChunk
from lipwise.recognizer.engine import Engine, default_engine
from lipwise.recognizer.recognizer import Recognizer
from lipwise.service.workers.warmup import warm_up
from lipwise.training.noise import at_snr, excerpt, speech_power

_MESHED_PICTURES = 25


def as_jpeg(take: Take, width: int, height: int) -> Take:
    """Scaled to the height and padded to the width, in colour as a webcam sends it."""
    pictures = []
    for picture in take.pictures:
        scaled = cv2.resize(picture, None, fx=height / len(picture), fy=height / len(picture))
        spare = width - scaled.shape[1]
        padded = np.pad(scaled, ((0, 0), (spare // 2, spare - spare // 2)), "edge")
        colour = cv2.applyColorMap(padded, cv2.COLORMAP_PINK) // 2 + padded[..., None] // 2
        pictures.append(cv2.imencode(".jpg", colour, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes())
    return replace(take, pictures=pictures)


@contextmanager
def face_mesh(python: Path) -> Iterator:
    """Gives a function from a take to face mesh's CPU seconds per second of it."""
    command = [python, "-I", Path(__file__).with_name("face_mesh_peer.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as peer, tempfile.TemporaryDirectory() as at:

        def cost(take: Take) -> float:
            jpegs = (np.frombuffer(jpeg, np.uint8) for jpeg in take.pictures[:_MESHED_PICTURES])
            np.save(f"{at}/take.npy", [cv2.imdecode(x, cv2.IMREAD_COLOR)[..., ::-1] for x in jpegs])
            print(f"{at}/take.npy", file=peer.stdin, flush=True)
            return float(peer.stdout.readline()) / TICK

        yield cost


def spent(recognizer: Recognizer, take: Take, sees: bool) -> float:
    items = [x for x in media([take], recognizer.time) if sees or isinstance(x, AudioChunk)]
    start = time.process_time()
    for item in items:
        recognizer.push(item)
    return time.process_time() - start


def row(name: str, takes: list[Take], mesh, anew: bool = False, **options) -> Recognizer:
    """One stream, or with `anew` one for each take. All take turns, for the machine may be busy."""
    costs, pair = [], ()
    for take in takes:
        if anew or not pair:
            pair = Recognizer("grid", **options), Recognizer("grid", **options)
        seconds = len(take.pictures) * TICK
        with_camera, without = (spent(one, take, one is pair[0]) / seconds for one in pair)
        costs.append((without, with_camera - without, mesh(take)))
    sound, added, peer = np.mean(costs, axis=0)
    print(f"| {name} | {sound:.4f} | {added:.4f} | {peer:.4f} | {added / peer:.2f} |", flush=True)
    return pair[0]


def over_an_engine(takes: list[Take], speaks: bool) -> list[Take]:
    """In turns of nine seconds, of which the first three may hold a command, at 15 dB SNR."""
    noise, rng = (
        read_audio(CORPUS / "noise" / "test" / "volvo.flac"),
        np.random.default_rng(0),
    )
    scenes = []
    for take in takes:
        # The face after it has spoken, back and forth. Before, it is already drawing breath.
        resting = take.showing(take.pictures[:-8:-1] + take.pictures[-6:-1])
        hush = replace(resting, samples=0 * take.samples)
        parts = [take if speaks else hush, hush, hush]
        sound = np.concatenate([part.samples for part in parts])
        sound += at_snr(excerpt(noise, len(sound), rng), speech_power(takes[0].samples), 15)
        scenes.append(Take("", "", sound, [p for part in parts for p in part.pictures]))
    return scenes


def main(python: Path, split: str = "test", clips: int = 10, model: Path | None = None) -> None:
    """`python` is that of MediaPipe's environment."""
    engine = Engine(default_engine().settings.changed(model=model))
    takes = [Take.of(entry) for entry in entries("grid", split, "s01")[: 2 * clips]]
    first, later = ([as_jpeg(t, 640, 480) for t in part] for part in (takes[:clips], takes[clips:]))
    noisy, fixed = [take.in_babble(0) for take in later], engine.settings.changed(learn=False)
    warm_up(engine)
    warming = Recognizer("grid", engine=engine)
    list(warming.run(media(first[:4] + noisy[:1])))
    print("| Scene | Sound alone, CPU s/s | The camera adds | Face mesh | Ratio |")
    print("|---|---|---|---|---|")
    with face_mesh(python) as mesh:
        row("Commands back to back, not learning", first, mesh, engine=engine, settings=fixed)
        row("The same, each a new stream", first, mesh, anew=True, engine=engine)
        profile = row("The same, learning a new face", first, mesh, engine=engine).profile()
        row(
            "The face is learned, and learning goes on", later, mesh, engine=engine, profile=profile
        )
        row("0 dB babble, a new face", noisy, mesh, engine=engine)
        row("0 dB babble, the face is learned", noisy, mesh, engine=engine, profile=profile)
        row("A command every 9 s over an engine", over_an_engine(first, True), mesh, engine=engine)
        row(
            "A face at rest over an engine",
            over_an_engine(first[:1] * 4, False),
            mesh,
            engine=engine,
        )
        large = [as_jpeg(take, 1920, 1080) for take in takes[: clips // 2]]
        row("1920x1080, back to back, learning", large, mesh, engine=engine)


if __name__ == "__main__":
    typer.run(main)
