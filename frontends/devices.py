"""The microphone and the camera as one source, on one monotonic clock.

Their threads only timestamp and enqueue. The queues are bounded, and lose their oldest.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

from lipwise.frontends.media import (
    SAMPLE_RATE,
    AudioChunk,
    Floats,
    Media,
    MediaError,
    Pixels,
    Seconds,
    VideoFrame,
)

_CHUNK: Seconds = 0.02
_QUEUED_CHUNKS, _QUEUED_FRAMES = 500, 30
_RETRY: Seconds = 1.0
# An unplugged microphone often just stops calling back.
_STALLED: Seconds = 2.0
_PICTURE_SIZE = (640, 480)
_PROBED_CAMERAS = 8

Device = int | str | Path | None


def _sounddevice() -> Any:
    try:
        import sounddevice
    except OSError as error:
        raise MediaError(
            "the microphone needs PortAudio; install it (Debian, Ubuntu: apt install libportaudio2)"
        ) from error
    return sounddevice


def _numbered(device: Device) -> int | str | None:
    if device is None or isinstance(device, int):
        return device
    return int(str(device)) if str(device).isdecimal() else str(device)


def _open_camera(camera: int | str) -> cv2.VideoCapture | None:
    # OpenCV would take a name that is no file for a network address.
    if isinstance(camera, str) and not Path(camera).exists():
        return None
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    capture = cv2.VideoCapture(camera if isinstance(camera, int) else str(Path(camera).resolve()))
    return capture if capture.isOpened() else None


def microphones() -> dict[int, str]:
    sounddevice = _sounddevice()
    usual = sounddevice.default.device[0]
    return {
        device["index"]: device["name"] + (" (default)" if device["index"] == usual else "")
        for device in sounddevice.query_devices()
        if device["max_input_channels"]
    }


def cameras() -> dict[int, str]:
    found = {}
    for number in range(_PROBED_CAMERAS):
        if capture := _open_camera(number):
            width, height = map(capture.get, (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT))
            found[number] = f"{width:.0f}x{height:.0f}"
            capture.release()
    return found


def paced(source: Iterable[Media]) -> Iterator[Media]:
    """Give a recording's media no sooner than devices would."""
    offset = None
    for media in source:
        offset = time.monotonic() - media.time if offset is None else offset
        time.sleep(max(media.time + offset - time.monotonic(), 0))
        yield media


class Capture:
    """A context manager that iterates as media until it is closed, from any thread.

    `microphone` is a number or part of a name. `camera` is a number, or a video file, which is
    played once at its own pace. `notify` is given news of the devices, from their threads.
    """

    def __init__(
        self,
        microphone: Device = None,
        camera: Device = None,
        video: bool = True,
        notify: Callable[[str], None] = lambda message: None,
    ) -> None:
        self._microphone, self._camera = _numbered(microphone), _numbered(camera)
        self._video, self._notify = video, notify
        self._chunks: deque[Media] = deque(maxlen=_QUEUED_CHUNKS)
        self._frames: deque[Media] = deque(maxlen=_QUEUED_FRAMES)
        self._arrived, self._closed = threading.Condition(), threading.Event()
        self._threads: list[threading.Thread] = []
        self._heard_at = 0.0

    def __enter__(self) -> Self:
        # The camera is the slower to open, and sound would pile up meanwhile.
        camera = _open_camera(self._camera or 0) if self._video else None
        if self._video and camera is None and self._camera is not None:
            raise MediaError(f"cannot open the camera {self._camera}; see `lipwise devices`")
        self._threads = [threading.Thread(target=self._listen, args=[self._open_microphone()])]
        if camera:
            self._threads.append(threading.Thread(target=self._watch, args=[camera]))
        elif self._video:
            self._notify("no camera was found; going on with sound alone")
        for thread in self._threads:
            thread.daemon = True
            thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
        for thread in self._threads:
            thread.join(_STALLED)

    def close(self) -> None:
        self._closed.set()
        with self._arrived:
            self._arrived.notify_all()

    def __iter__(self) -> Iterator[Media]:
        while not self._closed.is_set():
            with self._arrived:
                queues = [queue for queue in (self._chunks, self._frames) if queue]
                if not queues:
                    # With no timeout, Ctrl-C would not get through on Windows.
                    self._arrived.wait(_RETRY)
                    continue
                oldest = min(queues, key=lambda queue: queue[0].time).popleft()
            yield oldest

    def clear(self) -> None:
        """Forget what has been captured and not yet read."""
        with self._arrived:
            self._chunks.clear()
            self._frames.clear()

    def _put(self, queue: deque[Media], media: Media) -> None:
        with self._arrived:
            queue.append(media)
            self._arrived.notify()

    def _open_microphone(self) -> Any:
        sounddevice = _sounddevice()

        def heard(samples: Floats, count: int, times: Any, _: object) -> None:
            self._heard_at = time.monotonic()
            # Some drivers leave these times at zero.
            age = times.currentTime - times.inputBufferAdcTime
            captured = self._heard_at - (age if count / rate < age < 1 else count / rate)
            self._put(self._chunks, AudioChunk(samples.copy(), rate, captured))

        try:
            device = sounddevice.query_devices(self._microphone, "input")
            # Some interfaces have their microphone on the second input.
            form = {"device": device["index"], "channels": min(device["max_input_channels"], 2)}
            rate = int(device["default_samplerate"]) or SAMPLE_RATE
            stream = sounddevice.InputStream(
                **form, samplerate=rate, blocksize=round(rate * _CHUNK), callback=heard
            )
            self._heard_at = time.monotonic()
            stream.start()
        except (sounddevice.PortAudioError, ValueError) as error:
            if self._microphone is None:
                problem = "no microphone could be opened; plug one in, or choose one from"
            else:
                problem = f"cannot open the microphone '{self._microphone}'; choose one from"
            raise MediaError(f"{problem} `lipwise devices`") from error
        return stream

    def _listen(self, stream: Any) -> None:
        while not self._closed.wait(_RETRY):
            if stream and (not stream.active or time.monotonic() - self._heard_at > _STALLED):
                self._notify("the microphone has stopped; waiting for it to come back")
                stream.close()
                stream = None
            elif not stream:
                sounddevice = _sounddevice()
                with suppress(MediaError, sounddevice.PortAudioError):
                    # PortAudio looks for devices only when it starts.
                    with suppress(sounddevice.PortAudioError):
                        sounddevice._terminate()
                    sounddevice._initialize()
                    stream = self._open_microphone()
                    self._notify("the microphone is back")
        if stream:
            stream.close()

    def _watch(self, camera: cv2.VideoCapture | None) -> None:
        is_file = isinstance(self._camera, str) and Path(self._camera).is_file()
        missing = False
        while not self._closed.is_set():
            if camera:
                for picture, captured in _played(camera) if is_file else _filmed(camera):
                    if self._closed.wait(max(captured - time.monotonic(), 0)):
                        break
                    if missing:
                        missing = False
                        self._notify("the camera is back")
                    self._put(self._frames, VideoFrame(picture, captured))
                camera.release()
            if not missing and not self._closed.is_set():
                missing = True
                what = "the video file has ended" if is_file else "the camera has stopped"
                self._notify(f"{what}; going on with sound alone")
            if is_file or self._closed.wait(_RETRY):
                return
            camera = _open_camera(self._camera or 0)


def _pictures(camera: cv2.VideoCapture) -> Iterator[tuple[Pixels, Seconds]]:
    while camera.grab():
        captured = time.monotonic()
        found, picture = camera.retrieve()
        if found:
            yield np.asarray(picture, np.uint8), captured


def _filmed(camera: cv2.VideoCapture) -> Iterator[tuple[Pixels, Seconds]]:
    camera.set(cv2.CAP_PROP_FRAME_WIDTH, _PICTURE_SIZE[0])
    camera.set(cv2.CAP_PROP_FRAME_HEIGHT, _PICTURE_SIZE[1])
    return _pictures(camera)


def _played(file: cv2.VideoCapture) -> Iterator[tuple[Pixels, Seconds]]:
    began = time.monotonic()
    for picture, _ in _pictures(file):
        yield picture, began + file.get(cv2.CAP_PROP_POS_MSEC) / 1000
