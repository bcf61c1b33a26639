"""Recordings as sources, through PyAV."""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import av
import numpy as np

from lipwise.frontends.clock import Resampler
from lipwise.frontends.media import (
    AudioChunk,
    Floats,
    Media,
    MediaError,
    Pixels,
    Seconds,
    VideoFrame,
)

# Putting tracks in step holds back no more than this, whatever a file unpacks to.
_HELD: Seconds = 2.0
_HELD_BYTES, _HELD_ITEMS = 16 * 2**20, 2000
# Larger pictures are scaled down: they show a mouth no better, and queues of them fill the memory.
_LARGEST_PICTURE = 1920 * 1088
# Times that go back further than this are those of another recording, joined on.
_RESTART: Seconds = 0.5
# Slow-motion video is thinned to about 60 pictures a second.
_CLOSEST_PICTURES: Seconds = 0.015
# The 16 that H.264 and HEVC allow, and the picture being decoded.
_MOST_REFERENCES = 17


class PictureTooLarge(MediaError):
    """A file's pictures need more pixels or memory than the caller allows."""


class FileSource:
    """The sound and pictures of a file, in time order. Cover art does not count as video.

    With `colour`, pictures are BGR, for showing or sending; the recognizer needs only grey.
    `on_packet` is given each packet's time before it is decoded, and may raise to stop the work.
    """

    def __init__(
        self,
        file: str | Path | BinaryIO,
        video: bool = True,
        colour: bool = False,
        max_pixels: int = 2**30 - 1,
        on_packet: Callable[[Seconds], None] = lambda time: None,
        max_decoder_bytes: float = math.inf,
    ) -> None:
        self._max_pixels, self._on_packet = max_pixels, on_packet
        self._max_decoder_bytes = max_decoder_bytes
        # The size can change in mid-file. Decoders count their padding too.
        self._decoding = {"max_pixels": str(min(2 * max_pixels, 2**31 - 1))}
        self._file, self._wants_video, self._colour = file, video, colour
        self.name = str(file) if isinstance(file, str | Path) else "the upload"

    def __iter__(self) -> Iterator[Media]:
        with self._opened() as container:
            if streams := self._streams(container):
                # Packets are put in step while they are small, so that few pictures wait.
                packets = _in_time_order(_packets(container, streams), len(streams))
                yield from _in_time_order(self._decoded(packets), len(streams))

    def tracks(self) -> set[str]:
        """Which of "audio" and "video" the file holds."""
        return self._header[0]

    def duration(self) -> Seconds | None:
        """The length that the file's header claims."""
        return self._header[1]

    @cached_property
    def _header(self) -> tuple[set[str], Seconds | None]:
        with self._opened() as container:
            duration = None if container.duration is None else container.duration / av.time_base
            return {stream.type for stream in self._streams(container)}, duration

    @contextmanager
    def _opened(self) -> Iterator[av.container.InputContainer]:
        """FFmpeg may open nothing itself, so no playlist leads to other files or the network."""
        with ExitStack() as stack:
            try:
                file = self._file
                if isinstance(file, str | Path):
                    file = stack.enter_context(open(file, "rb"))
                if not file.seekable():
                    raise MediaError(f"{self.name}: is a pipe; save it as a file")
                if not file.seek(0, 2):
                    raise MediaError(f"{self.name}: is empty")
                file.seek(0)
                # Opening would otherwise decode and hold up to 20 pictures, past any limit.
                options = {"protocol_whitelist": "none", "skip_frame": "nokey", **self._decoding}
                with av.open(file, "r", options=options) as container:
                    yield container
            except av.FFmpegError as error:
                problem = f"cannot be read as sound or video ({error.strerror})"
                raise MediaError(f"{self.name}: {problem}; playlists are not followed") from error
            except FileNotFoundError as error:
                raise MediaError(f"{self.name}: no such file; check the path") from error
            except OSError as error:
                raise MediaError(f"{self.name}: cannot be read ({error.strerror})") from error

    def _streams(self, container: av.container.InputContainer) -> list[av.stream.Stream]:
        cover = av.stream.Disposition.attached_pic
        moving = _default([s for s in container.streams.video if not s.disposition & cover])
        streams = [*_default(container.streams.audio), *moving[: self._wants_video]]
        if not streams and not moving:
            raise MediaError(f"{self.name}: holds no sound or video")
        for stream in streams:
            if stream.codec_context is None:
                raise MediaError(f"{self.name}: its {stream.type} codec is unknown; convert it")
            stream.codec_context.thread_count = 1
            if isinstance(stream, av.VideoStream):
                stream.codec_context.options = dict(self._decoding)
                width, height = stream.codec_context.width, stream.codec_context.height
                if width * height > self._max_pixels:
                    raise self._too_large(f"{width}x{height}")
        return streams

    def _too_large(self, size: str) -> PictureTooLarge:
        limit = f"the limit is {self._max_pixels:,} pixels"
        return PictureTooLarge(f"{self.name}: its pictures are {size}; {limit}")

    def _decoded(self, packets: Iterable[av.Packet]) -> Iterator[_Timed[Media]]:
        sound, picture, time, shown = _Sound(), Pictures(self._colour), 0.0, -math.inf
        references = _References()
        for packet in packets:
            if packet.dts is not None and packet.time_base:
                time = packet.dts * float(packet.time_base)
            self._on_packet(time)
            assert packet.stream is not None
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                continue  # One damaged packet should not lose the rest of the recording.
            except av.ArgumentError as error:
                # All that a decoder says of a picture that is over its `max_pixels`.
                if packet.stream.type == "video":
                    raise self._too_large("too large") from error
                raise
            if references.held_bytes(packet.stream, frames) > self._max_decoder_bytes:
                advice = "encode it smaller, or with fewer reference frames"
                raise PictureTooLarge(f"{self.name}: needs too much memory to decode; {advice}")
            while frames:
                frame = frames.pop(0)
                if isinstance(frame, av.AudioFrame):
                    for chunk in sound(frame):
                        yield _Timed(chunk.time, "audio", chunk.samples.nbytes, chunk)
                elif isinstance(frame, av.VideoFrame) and frame.time is not None:
                    if 0 <= frame.time - shown < _CLOSEST_PICTURES:
                        continue
                    shown = frame.time
                    image = picture(frame)
                    yield _Timed(frame.time, "video", image.nbytes, VideoFrame(image, frame.time))


def _default(streams: Iterable[av.stream.Stream]) -> list[av.stream.Stream]:
    """The track that a player would choose, if there is any."""
    return sorted(streams, key=lambda s: not s.disposition & av.stream.Disposition.default)[:1]


class Pictures:
    """Decoded pictures as upright arrays, grey or BGR."""

    def __init__(self, colour: bool) -> None:
        self._format = "bgr24" if colour else "gray"
        self._reformatter = av.video.reformatter.VideoReformatter()

    def __call__(self, frame: av.VideoFrame) -> Pixels:
        scale = min(math.sqrt(_LARGEST_PICTURE / (frame.width * frame.height)), 1)
        width, height = math.ceil(scale * frame.width), math.ceil(scale * frame.height)
        fitted = self._reformatter.reformat(frame, width, height, self._format, threads=1)
        upright = np.rot90(fitted.to_ndarray(), round(frame.rotation / 90))
        return np.ascontiguousarray(upright, np.uint8)


class _References:
    """The pictures that a decoder keeps. It reuses its buffers, so their addresses count them."""

    def __init__(self) -> None:
        self._size = 0.0
        self._buffers: set[int] = set()

    def held_bytes(self, stream: av.stream.Stream, decoded: list[Any]) -> float:
        if not isinstance(stream, av.VideoStream):
            return 0
        decoder = stream.codec_context
        if decoder.codec.intra_only or decoder.format is None:
            return 0
        size = decoder.width * decoder.height * decoder.format.padded_bits_per_pixel / 8
        if size != self._size:
            self._size, self._buffers = size, set()
        if len(self._buffers) < _MOST_REFERENCES:
            self._buffers.update(frame.planes[0].buffer_ptr for frame in decoded)
        count = min(max(len(self._buffers), decoder.reorder_depth + 1), _MOST_REFERENCES)
        # Motion vectors add about half.
        return 1.5 * size * count


class _Sound:
    """Decoded sound as floats. Its format, channels and rate may change at any frame."""

    def __init__(self) -> None:
        self._form: object = None
        self._time: Seconds | None = None

    def __call__(self, frame: av.AudioFrame) -> Iterator[AudioChunk]:
        form = (frame.format.name, frame.layout.name, frame.sample_rate)
        if form != self._form:
            self._form, self._to_float = form, av.AudioResampler(format="flt", threads=1)
        for part in self._to_float.resample(frame):
            # Containers round their times, so count samples unless there is a real gap.
            if self._time is None or abs((part.time or self._time) - self._time) > 0.05:
                self._time = part.time or 0.0
            samples = np.asarray(part.to_ndarray(), np.float32).reshape(part.samples, -1)
            yield AudioChunk(samples, part.sample_rate, self._time)
            self._time += part.samples / part.sample_rate


class _Timed[Item](NamedTuple):
    time: Seconds
    track: str
    size: int
    item: Item


def _packets(
    container: av.container.InputContainer, streams: list[av.stream.Stream]
) -> Iterator[_Timed[av.Packet]]:
    """With times that only go forward, also where recordings have been joined end to end."""
    shifts, end = [0.0], -math.inf
    part = {stream.index: 0 for stream in streams}
    last = {stream.index: -math.inf for stream in streams}
    for packet in container.demux(*streams):
        assert packet.stream is not None
        index, unit = packet.stream.index, float(packet.time_base or 0)
        if packet.dts is not None and unit:
            time = packet.dts * unit
            if time + shifts[part[index]] < last[index] - _RESTART:
                if part[index] == len(shifts) - 1:
                    shifts.append(end - time)
                part[index] = len(shifts) - 1
            last[index] = time + shifts[part[index]]
            end = max(end, last[index] + (packet.duration or 0) * unit)
            if shift := round(shifts[part[index]] / unit):
                packet.dts += shift
                packet.pts = None if packet.pts is None else packet.pts + shift
        # FFmpeg gives the first pictures no decoding time, until it knows how they are reordered.
        shown = packet.pts * unit if packet.dts is None and packet.pts is not None else -math.inf
        yield _Timed(max(last[index], shown), packet.stream.type, packet.size, packet)


def _in_time_order[Item](items: Iterable[_Timed[Item]], tracks: int) -> Iterator[Item]:
    """Undo a container's coarse interleaving. Each track keeps its own order."""
    held: list[tuple[Seconds, int, int, Item]] = []
    latest: dict[str, Seconds] = {}
    size = 0
    for order, timed in enumerate(items):
        latest[timed.track] = max(timed.time, latest.get(timed.track, -math.inf))
        heapq.heappush(held, (latest[timed.track], order, timed.size, timed.item))
        size += timed.size
        caught_up = min(latest.values()) if len(latest) == tracks else -math.inf
        ready = max(caught_up, max(latest.values()) - _HELD)
        while held and (held[0][0] <= ready or size > _HELD_BYTES or len(held) > _HELD_ITEMS):
            size -= held[0][2]
            yield heapq.heappop(held)[3]
    yield from (entry[3] for entry in sorted(held))


def read_audio(path: str | Path | BinaryIO, channel: int | None = None) -> Floats:
    """A file's whole sound, in mono at the recognizer's rate."""
    resample = Resampler(channel)
    chunks = [resample(c) for c in FileSource(path, video=False) if isinstance(c, AudioChunk)]
    return np.concatenate([*chunks, resample.drain()])
