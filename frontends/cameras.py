"""Open cameras: local ones and video files through OpenCV, those on a network through PyAV."""

import re
import ssl
import time
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path

import av
import cv2
import numpy as np

from lipwise.frontends.files import Pictures
from lipwise.frontends.media import MediaError, Seconds, VideoFrame

_PICTURE_SIZE = (640, 480)
_PROBED_CAMERAS = 8
_NETWORK_PATIENCE: Seconds = 5.0

type Film = Generator[VideoFrame]


def _open(camera: int | str) -> cv2.VideoCapture | None:
    # OpenCV would take a name that is no file for a network address.
    if isinstance(camera, str) and not Path(camera).exists():
        return None
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    capture = cv2.VideoCapture(camera if isinstance(camera, int) else str(Path(camera).resolve()))
    return capture if capture.isOpened() else None


def cameras() -> dict[int, str]:
    found = {}
    for number in range(_PROBED_CAMERAS):
        if capture := _open(number):
            width, height = map(capture.get, (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT))
            found[number] = f"{width:.0f}x{height:.0f}"
            capture.release()
    return found


def is_recording(camera: int | str) -> bool:
    return isinstance(camera, str) and not _is_address(camera) and Path(camera).is_file()


def _is_address(camera: str) -> bool:
    return bool(re.match(r"(?i)(rtsp|http)s?://", camera))


def open_camera(camera: int | str) -> Film:
    """The pictures, on the monotonic clock, until the camera stops. A file's may lie ahead."""
    # Messages reach logs and subscribers, and an address may hold a password.
    name = re.sub(r"(?<=://).*@|\?.*", "", str(camera)) if "://" in str(camera) else camera
    if isinstance(camera, str) and _is_address(camera):
        try:
            return _received(_connect(camera))
        except av.FFmpegError as error:
            raise MediaError(f"cannot open the camera {name} ({error.strerror})") from None
    if capture := _open(camera):
        return _filmed(capture, is_recording(camera))
    raise MediaError(f"cannot open the camera {name}; see `lipwise devices`")


def _filmed(camera: cv2.VideoCapture, recorded: bool) -> Film:
    if not recorded:
        camera.set(cv2.CAP_PROP_FRAME_WIDTH, _PICTURE_SIZE[0])
        camera.set(cv2.CAP_PROP_FRAME_HEIGHT, _PICTURE_SIZE[1])
    began = time.monotonic()
    try:
        while camera.grab():
            captured = time.monotonic()
            found, picture = camera.retrieve()
            if recorded:
                captured = began + camera.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if found:
                yield VideoFrame(np.asarray(picture, np.uint8), captured)
    finally:
        camera.release()


def _connect(address: str) -> av.container.InputContainer:
    options = {
        "protocol_whitelist": "http,https,tcp,tls,httpproxy",
        "rtsp_transport": "tcp",
        "allowed_media_types": "video",
        # Pictures that are read while FFmpeg studies the stream would come late.
        "analyzeduration": "200000",
        "tls_verify": "1",
    }
    if authorities := ssl.get_default_verify_paths().cafile:
        options["ca_file"] = authorities
    scheme, _, rest = address.partition(":")
    return av.open(f"{scheme.lower()}:{rest}", "r", options=options, timeout=_NETWORK_PATIENCE)


def _received(container: av.container.InputContainer) -> Film:
    """Timed by arrival, since the camera's own clock is not the microphone's."""
    picture = Pictures(colour=False)
    with container, suppress(av.FFmpegError):
        streams = container.streams.video[:1]
        for packet in container.demux(streams) if streams else ():
            arrived = time.monotonic()
            # A stream that is joined between key frames begins with packets that cannot be read.
            with suppress(av.InvalidDataError):
                yield from (VideoFrame(picture(frame), arrived) for frame in packet.decode())
