"""Check that memory stays flat and that word times do not drift: python -m benchmarks.soak

Media goes faster than real time, and streams learn from what they hear. Growth is the server's
memory in the last quarter of a run over that in the second, the first being the warm-up. Exits with
1 if a run grows by more than 5%, or if its word times move by more than one 80 ms block.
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
from harness.servers import Server, of_type, running_server, send, wait_until
from lipwise.service.wire import HEADER, PCM

MOST_GROWTH, MOST_DRIFT = 0.05, 0.08
# Sound alone goes in longer messages, or their count would set the pace.
JOINED_TICKS = 10
READINGS = 200
# Hours of one stream, or a number of connections.
SIZES = {"sound": 0.75, "quiet_sound": 4, "video": 0.5, "quiet_video": 0.25, "abrupt_ends": 400}
LEARNING = {"grammar": "grid", "learn": True}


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
    with server.stream(**LEARNING) as socket, ThreadPoolExecutor(1) as reader:
        kept = reader.submit(
            lambda: [json.loads(text) for text in socket if '"type":"weights"' not in text]
        )
        for number, clip in enumerate(tqdm(played, disable=None, leave=False)):
            for message in messages(clip, starts[number]):
                socket.send(message)
            if number % (len(played) // READINGS + 1) == 0:
                sizes.append(megabytes(server))
        send(socket, "coverage")
        send(socket, "stop")
        events = kept.result()
    ends = [event["words"][-1]["end"] for event in events if event.get("words")]
    offsets = [end - speech_ends[abs(speech_ends - end).argmin()] for end in ends]
    (coverage,) = of_type(events, "coverage")
    report = growth(sizes) | {"clips": len(played), "sentences": len(offsets)}
    report["lip_examples"] = sum(coverage["examples"].values())
    if len(offsets) >= 4:
        early, late = quarters(offsets)
        report["drift_seconds"] = round(late - early, 3)
    return report


def abrupt_ends(server: Server, clip: Clip, count: float) -> dict[str, float]:
    rng, sizes, whole = random.Random(0), [], messages(clip, 0)
    for _ in tqdm(range(max(round(count), 4)), disable=None, leave=False):
        with server.stream(**LEARNING) as socket:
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
    parser.add_argument("runs", nargs="*", metavar="RUN", help=f"of {', '.join(SIZES)}")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each run's length")
    options = parser.parse_args()
    filmed = grid_clips(30, video=True)
    heard = [replace(clip, pictures=[]) for clip in filmed]
    runs = {
        "sound": (long_stream, heard),
        "quiet_sound": (long_stream, list(map(silenced, heard))),
        "video": (long_stream, filmed),
        "quiet_video": (long_stream, list(map(silenced, filmed))),
        "abrupt_ends": (abrupt_ends, filmed[0]),
    }
    failed = False
    with running_server() as server:
        for name in options.runs or SIZES:
            (run, media), size = runs[name], options.scale * SIZES[name]
            report = run(server, media, size)
            print(json.dumps({"run": name, "size": size} | report), flush=True)
            drift = abs(report.get("drift_seconds", 0))
            failed |= report["growth"] > MOST_GROWTH or drift > MOST_DRIFT
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
