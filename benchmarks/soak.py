"""Check that memory stays flat and that word times do not drift: python -m benchmarks.soak

Media goes faster than real time. Growth is the server's memory in the last quarter of a run over
that in the second, the first being the warm-up. Exits with 1 if a run grows by more than 5%, or
if its word times move by more than one 80 ms block.
"""

import argparse
import json
import random
import socket as sockets
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import accumulate, cycle, islice

import numpy as np
from tqdm import tqdm

from benchmarks.traffic import Clip, grid_clips, megabytes, ticks
from harness.recordings import TICK, TICK_SAMPLES
from harness.servers import Server, running_server, send, wait_until
from lipwise.service.wire import HEADER, PCM

MOST_GROWTH, MOST_DRIFT = 0.05, 0.08
# Sound alone goes in longer messages, or their count would set the pace.
JOINED_TICKS = 10


def quarters(values: list[float]) -> tuple[float, float]:
    _, second, _, last = np.array_split(np.array(values), 4)
    return float(np.median(second)), float(np.median(last))


def growth(sizes: list[float]) -> dict[str, float]:
    early, late = quarters(sizes)
    return {"megabytes": round(late), "growth": round(late / early - 1, 4)}


def silenced(clip: Clip) -> Clip:
    room = np.random.default_rng(0).normal(0, 1e-3, len(clip.sound) * TICK_SAMPLES)
    return replace(clip, sound=ticks(room))


def messages(clip: Clip, start: float) -> list[bytes]:
    if clip.pictures:
        return [message for tick in clip.messages(start) for message in tick]
    return [
        HEADER.pack(PCM, start + at * TICK) + b"".join(clip.sound[at : at + JOINED_TICKS])
        for at in range(0, len(clip.sound), JOINED_TICKS)
    ]


def long_stream(server: Server, clips: list[Clip], hours: float) -> dict[str, float]:
    lengths = [len(clip.sound) * TICK for clip in clips]
    played = list(islice(cycle(clips), max(round(hours * 3600 / np.mean(lengths)), 4)))
    starts = np.array([0, *accumulate(len(clip.sound) for clip in played)])[:-1] * TICK
    speech_ends, sizes = starts + [clip.speech_ends[0] for clip in played], []
    with server.stream(grammar="grid") as socket, ThreadPoolExecutor(1) as reader:
        ends = reader.submit(
            lambda: [
                event["words"][-1]["end"] for event in map(json.loads, socket) if event.get("words")
            ]
        )
        for clip, start in zip(tqdm(played, disable=None, leave=False), starts, strict=True):
            for message in messages(clip, start):
                socket.send(message)
            sizes.append(megabytes(server))
        send(socket, "stop")
        offsets = [end - speech_ends[abs(speech_ends - end).argmin()] for end in ends.result()]
    report = growth(sizes) | {"clips": len(played), "sentences": len(offsets)}
    if len(offsets) >= 4:
        early, late = quarters(offsets)
        report["drift_seconds"] = round(late - early, 3)
    return report


def abrupt_ends(server: Server, clip: Clip, count: int) -> dict[str, float]:
    rng, sizes, whole = random.Random(0), [], messages(clip, 0)
    for _ in tqdm(range(max(count, 4)), disable=None, leave=False):
        with server.stream(grammar="grid") as socket:
            for message in whole[: rng.randrange(len(whole))]:
                socket.send(message)
            # No close frame: with no lingering, the connection ends in a reset.
            socket.socket.setsockopt(sockets.SOL_SOCKET, sockets.SO_LINGER, struct.pack("ii", 1, 0))
            socket.socket.shutdown(sockets.SHUT_RDWR)
        sizes.append(megabytes(server))
    wait_until(lambda: server.metric("lipwise_streams") == 0)
    return growth(sizes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audio-hours", type=float, default=8, help="with speech, then without")
    parser.add_argument("--video-hours", type=float, default=1, help="with speech, then without")
    parser.add_argument("--connections", type=int, default=2000)
    options = parser.parse_args()
    filmed = grid_clips(5, video=True)
    heard = [replace(clip, pictures=[]) for clip in filmed]
    runs = {
        "audio, speech": (long_stream, heard, options.audio_hours),
        "audio, no speech": (long_stream, list(map(silenced, heard)), options.audio_hours),
        "video, speech": (long_stream, filmed, options.video_hours),
        "video, no speech": (long_stream, list(map(silenced, filmed)), options.video_hours),
        "abrupt ends": (abrupt_ends, filmed[0], options.connections),
    }
    failed = False
    with running_server() as server:
        for name, (run, media, size) in runs.items():
            if size:
                report = run(server, media, size)
                print(json.dumps({"run": name, "size": size} | report), flush=True)
                drift = abs(report.get("drift_seconds", 0))
                failed |= report["growth"] > MOST_GROWTH or drift > MOST_DRIFT
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
