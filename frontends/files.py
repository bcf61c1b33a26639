"""Recordings as sources, through PyAV."""

import heapq
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np

from lipwise.frontends.clock import Resampler
from lipwise.frontends.media import AudioChunk, Floats, Media, MediaError, VideoFrame


class FileSource:
    """The sound and pictures of a file, in time order. Cover art does not count as video.

    With `colour`, pictures are BGR, for showing or sending; the recognizer needs only grey.
    """

    def __init__(
        self, file: str | Path | BinaryIO, video: bool = True, colour: bool = False
    ) -> None:
        self._file, self._format = file, "bgr24" if colour else "gray"
        self.name = str(file) if isinstance(file, str | Path) else "the upload"
        self._wants_video = video

    def __iter__(self) -> Iterator[Media]:
        try:
            with self._open() as container:
                yield from _in_time_order(self._decode(container))
        except av.FFmpegError as error:
            raise self._explain(error) from error

    def tracks(self) -> set[str]:
        """Which of "audio" and "video" the file holds."""
        try:
            with self._open() as container:
                return {stream.type for stream in self._streams(container)}
        except av.FFmpegError as error:
            raise self._explain(error) from error

    def _open(self) -> av.container.InputContainer:
        # A name is never a URL, and a playlist may not lead to other files or to the network.
        if isinstance(self._file, str | Path):
            return av.open(f"file:{self._file}", "r", metadata_errors="ignore")
        self._file.seek(0)
        options = {"protocol_whitelist": "none"}
        return av.open(self._file, "r", options=options, metadata_errors="ignore")

    def _explain(self, error: av.FFmpegError) -> MediaError:
        if isinstance(error, FileNotFoundError):
            return MediaError(f"{self.name}: no such file; check the path")
        return MediaError(f"{self.name}: cannot be read as sound or video ({error.strerror})")

    def _streams(self, container: av.container.InputContainer) -> list[av.stream.Stream]:
        cover = av.stream.Disposition.attached_pic
        moving = [s for s in container.streams.video if not s.disposition & cover]
        streams = [*container.streams.audio[:1], *moving[: self._wants_video]]
        if not streams and not moving:
            raise MediaError(f"{self.name}: holds no sound or video")
        for stream in streams:
            if stream.codec_context is None:
                raise MediaError(f"{self.name}: its {stream.type} codec is unknown; convert it")
        return streams

    def _decode(self, container: av.container.InputContainer) -> Iterator[Media]:
        streams = self._streams(container)
        for stream in streams:
            stream.codec_context.thread_count = 1
        to_float = av.AudioResampler(format="fltp", threads=1)
        to_pixels = av.video.reformatter.VideoReformatter()
        audio_time = None
        for packet in container.demux(streams) if streams else ():
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                continue  # One damaged packet should not lose the rest of the recording.
            for frame in frames:
                if isinstance(frame, av.AudioFrame):
                    for part in to_float.resample(frame):
                        # Containers round their times, so count samples unless there is a real gap.
                        if audio_time is None or abs((part.time or audio_time) - audio_time) > 0.05:
                            audio_time = part.time or 0.0
                        samples = np.asarray(part.to_ndarray(), np.float32).T
                        yield AudioChunk(samples, part.sample_rate, audio_time)
                        audio_time += part.samples / part.sample_rate
                elif isinstance(frame, av.VideoFrame) and frame.time is not None:
                    pixels = to_pixels.reformat(frame, format=self._format, threads=1).to_ndarray()
                    upright = np.rot90(pixels, round(frame.rotation / 90))
                    yield VideoFrame(np.ascontiguousarray(upright, np.uint8), frame.time)


def _in_time_order(media: Iterator[Media]) -> Iterator[Media]:
    """Undo a container's coarse interleaving, holding back at most two seconds."""
    held: list[tuple[float, int, Media]] = []
    latest = {AudioChunk: -np.inf, VideoFrame: -np.inf}
    for order, item in enumerate(media):
        heapq.heappush(held, (item.time, order, item))
        latest[type(item)] = item.time
        ready = max(min(latest.values()), max(latest.values()) - 2)
        while held and held[0][0] <= ready:
            yield heapq.heappop(held)[2]
    yield from (item for _, _, item in sorted(held))


def read_audio(path: str | Path) -> Floats:
    """A file's whole sound, in mono at the recognizer's rate."""
    resample = Resampler()
    chunks = [resample(c) for c in FileSource(path, video=False) if isinstance(c, AudioChunk)]
    return np.concatenate([*chunks, resample.drain()])
