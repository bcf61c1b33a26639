"""GRID clips as a browser would send them, and the size of the server that takes them."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
import psutil

from harness.corpus import CORPUS, entries
from harness.recordings import TICK, TICK_SAMPLES
from harness.servers import Server
from lipwise.frontends.files import FileSource, read_audio
from lipwise.frontends.media import VideoFrame
from lipwise.service.protocols.packets import pcm_samples
from lipwise.service.wire import HEADER, JPEG, PCM
from lipwise.training.noise import at_snr, excerpt, speech_power

COMMAND_EVERY = 10
_SNR, _SPEECH_POWER = 15, 4e-3
_ENGINES = {"valid": "train/boat.opus", "test": "test/volvo.flac"}


@dataclass(frozen=True)
class Clip:
    """Each 40 ms tick's PCM and JPEG, and when each command ends."""

    sound: list[bytes]
    pictures: list[bytes]
    speech_ends: list[float]

    def messages(self, start: float) -> Iterator[list[bytes]]:
        """The messages of each tick."""
        for index, sound in enumerate(self.sound):
            time = start + index * TICK
            pictures = [HEADER.pack(JPEG, time) + jpeg for jpeg in self.pictures[index : index + 1]]
            yield [*pictures, HEADER.pack(PCM, time) + sound]


def ticks(samples: np.ndarray) -> list[bytes]:
    pcm = (samples.clip(-1, 1) * 32767).astype("<i2")
    return [
        tick.tobytes()
        for tick in pcm[: len(pcm) - len(pcm) % TICK_SAMPLES].reshape(-1, TICK_SAMPLES)
    ]


def grid_clips(count: int, video: bool, split: str = "valid") -> list[Clip]:
    if not (CORPUS / "grid").exists():
        sys.exit("this needs the GRID recordings; set LIPWISE_CORPUS to the corpus folder")
    clips = []
    for entry in entries("grid", split, "s01")[:count]:
        pictures = [
            cv2.imencode(
                ".jpg", cv2.resize(media.image, (640, 480)), [cv2.IMWRITE_JPEG_QUALITY, 80]
            )[1].tobytes()
            for media in (FileSource(entry.path, colour=True) if video else ())
            if isinstance(media, VideoFrame)
        ]
        end = float(entry.extra["word_times"].rpartition("-")[2])
        clips.append(Clip(ticks(read_audio(entry.path)), pictures, [end]))
    return clips


def back_to_back(seconds: float, video: bool) -> Clip:
    sound, pictures, ends = [], [], []
    for clip in cycle(grid_clips(min(int(seconds / 3) + 1, 10), video)):
        if len(sound) * TICK >= seconds:
            break
        ends.append(len(sound) * TICK + clip.speech_ends[0])
        sound += clip.sound
        pictures += clip.pictures[: len(clip.sound)]
    return Clip(sound, pictures, ends)


def shifts(count: int, seconds: float, video: bool, split: str) -> list[Clip]:
    """People who each give a command every 10 s over an engine, in turn.

    Between commands the face rests: a clip's last pictures are played back and forth.
    """
    commands, made = grid_clips(min(count + int(seconds / 10), 10), video, split), []
    noise = read_audio(CORPUS / "noise" / _ENGINES[split])
    length, period = round(seconds / TICK), round(COMMAND_EVERY / TICK)
    for person in range(count):
        sound = np.zeros(length * TICK_SAMPLES, np.float32)
        pictures, ends = [], []
        # The last command must have time to end.
        first = round((person + 0.4) * period / count)
        for turn, at in enumerate(range(first, length - len(commands[0].sound) - 10, period)):
            command = commands[(person + turn) % len(commands)]
            said = pcm_samples(b"".join(command.sound))
            said *= (_SPEECH_POWER / speech_power(said)) ** 0.5
            sound[at * TICK_SAMPLES :][: len(said)] = said
            pictures += _resting(command, at - len(pictures)) + command.pictures
            ends.append(at * TICK + command.speech_ends[0])
        engine = excerpt(noise, len(sound), np.random.default_rng(person))
        sound += at_snr(engine, _SPEECH_POWER, _SNR)
        pictures += _resting(commands[0], length - len(pictures))
        made.append(Clip(ticks(sound), pictures, ends))
    return made


def _resting(clip: Clip, count: int) -> list[bytes]:
    return list(islice(cycle(clip.pictures[-7:] + clip.pictures[-2:-7:-1]), max(count, 0)))


def processes(server: Server) -> list[psutil.Process]:
    """The server's own process, then its workers and their template."""
    process = psutil.Process(server.process.pid)
    return [process, *process.children(recursive=True)]


def cpu_of(running: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in running)


def megabytes(server: Server, part: str = "Pss_Anon") -> float:
    """Pages that processes share are divided among them. Linux only.

    "Pss" counts files' pages too, whose share moves whenever another program maps the same ones.
    """
    summaries = (Path(f"/proc/{p.pid}/smaps_rollup").read_text() for p in processes(server))
    return sum(int(re.findall(rf"^{part}: +(\d+)", text, re.M)[0]) for text in summaries) * 1.024e-3
