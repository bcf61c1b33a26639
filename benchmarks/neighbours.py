"""What one client costs the others: python -m benchmarks.neighbours [LOAD ...]

One worker holds a real-time stream with video while each load runs on it, over and over. Lag is
measured as in `benchmarks.load`. Memory is the growth of the server's own pages at its peak.
"""

import argparse
import io
import itertools
import json
import multiprocessing
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import cache

import av
import numpy as np

from benchmarks.senders import Script, Sender, Timing, play
from benchmarks.traffic import back_to_back, megabytes
from harness.corpus import entries
from harness.servers import Server, packet, running_server, send, until
from harness.voices import DOOR, PCM, PHRASES, speech, wav
from lipwise.configs.settings import load_settings
from lipwise.frontends.files import FileSource
from lipwise.service.client import Client
from lipwise.service.messages import Enroll, Flush, SaveProfile

# Pictures a second, their count, and how many the decoder must keep to refer to.
FILMS = {"upload_4k_240": (240, 480, 3), "upload_4k_16_refs": (30, 60, 16)}
ROUNDS = itertools.count()


@cache
def film(rate: int, frames: int, references: int) -> bytes:
    """4K H.264 of a blank wall, with sound. It packs to a few hundred kilobytes."""
    file, tick = io.BytesIO(), Fraction(1, rate)
    with av.open(file, "w", "matroska") as container:
        options = {"preset": "ultrafast", "refs": str(references)}
        video = container.add_stream("libx264", rate, options, width=3840, height=2160)
        audio = container.add_stream("pcm_s16le", 16_000, layout="mono")
        container.start_encoding()
        sound = av.AudioFrame.from_ndarray(np.zeros((1, 1600), np.int16), layout="mono")
        sound.rate, sound.pts = 16_000, 0
        container.mux(audio.encode(sound))
        # Encoding is slow, so one group of pictures is repeated.
        wall = av.VideoFrame.from_ndarray(np.full((3240, 3840), 128, np.uint8), "yuv420p")
        group = [
            bytes(coded) for picture in [wall] * 20 + [None] for coded in video.encode(picture)
        ]
        for index in range(frames):
            coded = av.Packet(group[index % len(group)])
            coded.stream, coded.time_base, coded.pts, coded.dts = video, tick, index, index
            container.mux(coded)
    return file.getvalue()


@cache
def largest_recording() -> bytes:
    said = speech(DOOR)
    return wav(said * (load_settings().server.max_upload_bytes // len(said) - 1))


def upload(server: Server, body: bytes) -> None:
    answer = server.http("POST", "/v1/recognize", content=body, timeout=None)
    assert answer.status_code in (200, 413), answer.text


def abandoned_upload(server: Server) -> None:
    body = largest_recording()
    with socket.create_connection(("127.0.0.1", server.port)) as tcp:
        head = f"POST /v1/recognize HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
        tcp.sendall(f"{head}\r\n\r\n".encode())
        tcp.sendall(body)
        time.sleep(3)


def invented_words(count: int) -> list[str]:
    """New on each call, so that no cache has them or their pronunciations."""
    rng = np.random.default_rng(next(ROUNDS))
    syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
    return ["".join(word) for word in rng.choice(syllables, (count, 3))]


def long_phrases() -> list[str]:
    words = invented_words(10_000)
    return [" ".join(phrase) for phrase in np.random.default_rng(0).choice(words, (10_000, 6))]


def compile_grammars(server: Server) -> None:
    def start(_: int) -> None:
        with server.stream(phrases=long_phrases()):
            pass

    with ThreadPoolExecutor(3) as clients:
        list(clients.map(start, range(3)))


def search_a_heavy_grammar(server: Server) -> None:
    loop = f"public <any> = ({' | '.join(invented_words(10_000))})+;"
    with server.stream(grammar=loop) as stream:
        flood(stream, speech(DOOR) * 4)


def fast_sender(server: Server) -> None:
    with server.stream() as stream:
        flood(stream, speech(DOOR) * 50)


def second_passes(server: Server) -> None:
    """Two clients that end a command as fast as it is judged: all the threads that there are."""

    def speak(_: int) -> None:
        with server.stream(phrases=PHRASES) as stream:
            for _ in range(5):
                flood(stream, speech(DOOR, after=0))

    with ThreadPoolExecutor(2) as clients:
        list(clients.map(speak, range(2)))


def flood(stream, sound: bytes) -> None:
    for at in range(0, len(sound), 3200):
        stream.send(packet(PCM, at / 32_000, sound[at : at + 3200]))
    send(stream, "flush")
    until(stream, "flushed")


def enrol_and_save(server: Server) -> None:
    def enrolment():
        for entry in entries("grid", "train", "s01")[:10]:
            yield from (Enroll(text=entry.text), *FileSource(entry.path), Flush())
        yield SaveProfile(name="neighbour", replace=True)

    list(Client(server.url).stream(enrolment(), grammar="grid"))


LOADS: dict[str, Callable[[Server], None]] = {
    "none": lambda server: time.sleep(0.5),
    "upload_4k_240": lambda server: upload(server, film(*FILMS["upload_4k_240"])),
    "upload_4k_16_refs": lambda server: upload(server, film(*FILMS["upload_4k_16_refs"])),
    "abandoned_upload": abandoned_upload,
    "compile_grammars": compile_grammars,
    "search_a_heavy_grammar": search_a_heavy_grammar,
    "fast_sender": fast_sender,
    "second_passes": second_passes,
    "save_profile": enrol_and_save,
}


def measure(load: Callable[[Server], None], script: Script) -> dict[str, object]:
    # The load has a process of its own, so that making it does not delay the stream's client.
    forked = multiprocessing.get_context("fork")
    sizes, finished = [], forked.Event()

    def repeat() -> None:
        while not finished.is_set():
            load(server)

    def watch_memory() -> None:
        while neighbour.is_alive():
            sizes.append(megabytes(server))
            neighbour.join(0.1)

    usual = load_settings().server.overload_lag
    with running_server(overload_lag=usual) as server, ThreadPoolExecutor() as threads:
        idle, neighbour = megabytes(server), forked.Process(target=repeat)
        neighbour.start()
        threads.submit(watch_memory)
        try:
            sender = Sender(server, script, delay=1)
            play([sender])
        finally:
            finished.set()
    assert neighbour.exitcode == 0, "the load failed"
    return Timing([sender]).report() | {"megabytes_added": round(max(sizes) - idle)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loads", nargs="*", metavar="LOAD", help=f"of {', '.join(LOADS)}")
    parser.add_argument("--seconds", type=float, default=21)
    options = parser.parse_args()
    script = Script(back_to_back(options.seconds, video=True))
    for name in options.loads or LOADS:
        if name in FILMS:
            film(*FILMS[name])
        print(json.dumps({"load": name} | measure(LOADS[name], script)), flush=True)


if __name__ == "__main__":
    main()
