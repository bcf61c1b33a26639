"""CPU time of each command and route as users call them: python -m benchmarks.interfaces [PART ...]

A route's CPU is that of the server's processes. The library is given the same media, decoded
beforehand, in a process that is already warm.
"""

import argparse
import asyncio
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import av
import cv2
import numpy as np
import psutil
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncClient

from benchmarks.peers import Pocketsphinx
from benchmarks.traffic import cpu_of, processes
from harness.browser import chromium, fake_devices, opened
from harness.corpus import CORPUS, entries
from harness.recordings import Take
from harness.servers import LIPWISE, Server, rest, running_server, send
from harness.voices import packets, pcm, wav
from lipwise.frontends.files import FileSource, read_audio
from lipwise.recognizer.recognizer import Recognizer

GRID, MANIFEST = ["--grammar", "grid"], CORPUS / "grid" / "manifest.csv"
CLIP_SECONDS, CLIPS = 3, 10


def report(name: str, wall: float, cpu: float, seconds: float = 0, library: float = 0) -> None:
    cost, ratio = (
        f"{cpu / seconds:.4f}" if seconds else "",
        f"{cpu / library:.2f}" if library else "",
    )
    print(f"| {name} | {wall:.2f} | {cpu:.3f} | {cost} | {ratio} |", flush=True)


def run(*arguments: object, program: list[str] = LIPWISE) -> tuple[float, float]:
    """A command's wall and CPU time."""

    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    cpu, start = used(), time.perf_counter()
    subprocess.run([*program, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - start, used() - cpu


@cache
def library(*paths: Path, grammar: str = "grid") -> float:
    recordings = [list(FileSource(path)) for path in paths]
    list(Recognizer(grammar).run(recordings[0][:150]))
    began = time.process_time()
    for media in recordings:
        list(Recognizer(grammar).run(media))
    return time.process_time() - began


@cache
def takes() -> list[Take]:
    return [Take.of(entry) for entry in entries("grid", "valid", "s01")[:CLIPS]]


def sound_file(folder: Path, clips: int) -> Path:
    path = folder / f"{clips}.wav"
    path.write_bytes(wav(pcm(np.concatenate([take.samples for take in takes()[:clips]]))))
    return path


@cache
def film(folder: Path, height: int) -> Path:
    path = folder / f"{height}.mp4"
    with av.open(str(path), "w") as file:
        eyes, ears = (
            file.add_stream("libx264", 25, {"preset": "veryfast"}),
            file.add_stream("aac", 16_000, layout="mono"),
        )
        eyes.codec_context.width, eyes.codec_context.height = size = height * 5 // 4, height
        for take in takes():
            for picture in take.pictures:
                scaled = cv2.resize(picture, size)
                file.mux(eyes.encode(av.VideoFrame.from_ndarray(scaled, "gray")))
            frame = av.AudioFrame.from_ndarray(take.samples[None], "fltp", "mono")
            frame.sample_rate = 16_000
            file.mux(ears.encode(frame))
        file.mux([*eyes.encode(), *ears.encode()])
    return path


def recognize(folder: Path) -> None:
    report("`python -c pass`", *run("-c", "pass", program=[sys.executable]))
    report("`lipwise --help`", *run("--help"))
    words = [entry.path for entry in entries("commands", "valid")[:200]]
    report("`recognize`, one word", *run("recognize", words[0]))
    in_library = library(*words, grammar="commands")
    spent = run("recognize", "--grammar", "commands", *words)
    report(f"`recognize`, {len(words)} one-second files", *spent, len(words), in_library)
    peer, start, cpu = Pocketsphinx("commands"), time.perf_counter(), time.process_time()
    for path in words:
        peer(read_audio(path))
    spent = time.perf_counter() - start, time.process_time() - cpu
    report("pocketsphinx, the same files", *spent, len(words), in_library)
    for height in (360, 1080):
        video, seconds = film(folder, height), CLIPS * CLIP_SECONDS
        name = f"`recognize`, {seconds} s of {height}p H.264"
        report(name, *run("recognize", video, *GRID), seconds, library(video))


def _stream(server: Server, recording: Path) -> None:
    with server.stream() as socket:
        for message in packets(recording.read_bytes()[44:]):
            socket.send(message)
        send(socket, "stop")
        rest(socket)


def _pieces(recording: Path, size: int) -> list[bytes]:
    sound = recording.read_bytes()[44:]
    return [sound[at : at + size] for at in range(0, len(sound), size)]


def _vosk(server: Server, recording: Path) -> None:
    with server.socket("/v1/vosk") as socket:
        socket.send('{"config": {"sample_rate": 16000}}')
        for message in [*_pieces(recording, 6400), '{"eof": 1}']:
            socket.send(message)
            socket.recv()


def _wyoming(server: Server, recording: Path) -> None:
    async def transcribe() -> None:
        form = {"rate": 16_000, "width": 2, "channels": 1}
        chunks = [AudioChunk(**form, audio=piece) for piece in _pieces(recording, 2048)]
        async with AsyncClient.from_uri(server.wyoming) as client:
            for message in [AudioStart(**form), *chunks, AudioStop()]:
                await client.write_event(message.event())
            assert (await client.read_event()).type == "transcript"

    asyncio.run(transcribe())


def _upload(server: Server, recording: Path) -> None:
    server.http("POST", "/v1/recognize", content=recording.read_bytes()).raise_for_status()


def _served(server: Server, call: Callable[[], object], times: int) -> tuple[float, float]:
    """The system counts CPU in hundredths of a second, so a short call is repeated."""
    cpu, start = cpu_of(processes(server)), time.perf_counter()
    for _ in range(times):
        call()
    return (time.perf_counter() - start) / times, (cpu_of(processes(server)) - cpu) / times


def routes(folder: Path) -> None:
    ways = {
        "`/v1/stream`, 40 ms messages": _stream,
        "`/v1/vosk`, 200 ms chunks": _vosk,
        "Wyoming, 64 ms chunks": _wyoming,
        "`POST /v1/recognize`, WAV": _upload,
    }
    short, long = sound_file(folder, 1), sound_file(folder, CLIPS)
    with running_server(*GRID, wyoming_port=0) as server:
        for name, way in ways.items():
            way(server, short)
            for path, clips in (short, 1), (long, CLIPS):
                spent = _served(server, partial(way, server, path), CLIPS // clips)
                seconds = clips * CLIP_SECONDS
                report(f"{name}, {seconds} s", *spent, seconds, library(path))
        video = film(folder, 360)
        spent = _served(server, partial(_upload, server, video), 1)
        report(f"`POST /v1/recognize`, 360p H.264, {seconds} s", *spent, seconds, library(video))
        report("`GET /`", *_served(server, partial(server.http, "GET", "/"), 50))


def _first_clips(folder: Path, split: str, count: int) -> Path:
    manifest, listed = folder / f"{split}-{count}.csv", entries("grid", split)[:count]
    rows = [f"{entry.path},{entry.speaker},{entry.text}" for entry in listed]
    manifest.write_text("\n".join(["path,speaker,text", *rows]))
    return manifest


def enroll(folder: Path) -> None:
    for count in 3, CLIPS:
        listed = ["--manifest", _first_clips(folder, "valid", count), *GRID]
        spent = run("enroll", "--profile", folder / f"me-{count}", *listed)
        report(f"`enroll`, {count} clips", *spent, count * CLIP_SECONDS)


def evaluate(folder: Path) -> None:
    noise = ["--noise", CORPUS / "noise/train/coffee-shop.opus"]
    for count, flags, conditions in (1, [], 1), (CLIPS, noise, 8):
        listed = ["--manifest", _first_clips(folder, "valid", count), *GRID, *flags]
        name = f"`evaluate`, {count} clip(s) in {conditions} condition(s)"
        report(name, *run("evaluate", *listed, "--out", folder), count * conditions * CLIP_SECONDS)


def train(folder: Path) -> None:
    for system in ("makkook", "teissier"):
        chosen = ["--system", system, "--split", "valid", "--out", folder / system]
        report(f"`train`, 100 clips, {system}", *run("train", MANIFEST, *chosen), 300)


def starts(folder: Path) -> None:
    """A first start has to compile numba's kernels."""
    cold = {"NUMBA_CACHE_DIR": str(folder / "kernels")}
    for name in ("first", "later"):
        start = time.perf_counter()
        with running_server(environment=cold, workers=2) as server:
            wall = time.perf_counter() - start
            report(f"`serve`, a {name} start with two workers", wall, cpu_of(processes(server)))


def page(folder: Path, seconds: float = 15) -> None:
    """Headless Chromium, with a recording as its camera and microphone."""
    devices = fake_devices(entries("grid", "valid", "s01")[0].path, folder)
    with running_server(*GRID) as server, chromium(*devices) as browser:
        start, ours = time.perf_counter(), processes(server)
        idle = cpu_of(ours)
        with opened(browser, server.url) as tab:
            tab.click("#start")
            tab.wait_for_selector("#mouth")
            wall = time.perf_counter() - start
            report("The page, until it shows the mouth", wall, cpu_of(ours) - idle)
            theirs = [p for p in psutil.Process().children(recursive=True) if "chrom" in p.name()]
            before = cpu_of(ours), cpu_of(theirs)
            tab.wait_for_timeout(1000 * seconds)
            report("The page: the server", seconds, cpu_of(ours) - before[0], seconds)
            report("The page: the browser", seconds, cpu_of(theirs) - before[1], seconds)


def main() -> None:
    parts = {p.__name__: p for p in (recognize, routes, enroll, evaluate, starts, page, train)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)}")
    chosen = [parts[name] for name in parser.parse_args().parts or parts]
    print("| Call | Wall, s | CPU, s | Cost | Over the library's |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for part in chosen:
            part(Path(scratch))


if __name__ == "__main__":
    main()
