"""Follow the mouth in a picture that shows no more of the face, as from a headset's camera."""

import cv2
import numpy as np

from lipwise.frontends.media import Pixels, VideoFrame
from lipwise.frontends.video.face_mesh import Region
from lipwise.frontends.video.lips import middle
from lipwise.frontends.video.mouth import Mouth, cut_mouth
from lipwise.frontends.video.pictures import grey, reduction_for
from lipwise.frontends.video.signature import Signer, mouth_look

_WIDTH, _LOOK_INTERVAL, _SIGNING_INTERVAL = 80, 0.15, 0.35
# How much darker than the skin above and below it a mouth is, as a logarithm.
_LEAST_DEPTH = 0.08
# The width of the line between closed lips in face units, and the least width of picture.
_LINE_WIDTH, _LEAST_PIXELS = 0.62, 100
# The pose goes by the looks at closed lips, so that speaking does not move the patch: its size by
# those among the last few, and its place, which changes between two words, by the very latest.
_LOOKS, _LATEST_LOOKS = 12, 3
_SIZE_SHARE, _PLACE_SHARE = 0.15, 0.25
# Lips are closed if their line is at most this much thicker than usual.
_CLOSED = 1.1


def _dark_line(picture: Pixels) -> tuple[complex, float, float] | None:
    """The centre, width and thickness of the plainest dark band, in picture widths."""
    height = max(round(picture.shape[0] * _WIDTH / picture.shape[1]), 4)
    small = cv2.resize(picture, (_WIDTH, height), interpolation=cv2.INTER_AREA)
    tones = cv2.blur(np.log(small + np.float32(8)), (3, 1))
    depth = cv2.morphologyEx(tones, cv2.MORPH_BLACKHAT, np.ones((_WIDTH // 4 + 1, 1), np.uint8))
    # A mouth is wide, and a nostril is not.
    wide = cv2.blur(depth, (_WIDTH // 4 + 1, 1))
    wide = wide * np.hanning(_WIDTH) * np.hanning(height)[:, None] ** 0.5
    _, _, _, (x, y) = cv2.minMaxLoc(wide)
    level = float(depth[y, max(x - 10, 0) : x + 11].mean())
    if level < _LEAST_DEPTH:
        return None
    _, labels = cv2.connectedComponents((depth > 0.4 * level).astype(np.uint8))
    nearby = labels[y, max(x - 10, 0) : x + 11].astype(int)
    label = np.bincount(nearby, minlength=2)[1:].argmax() + 1
    moments = cv2.moments(np.minimum(depth, level) * (labels == label))
    mass = moments["m00"]
    centre = complex(moments["m10"], moments["m01"]) / mass + 0.5 + 0.5j
    width, thickness = (np.sqrt(12 * moments[name] / mass) for name in ("mu20", "mu02"))
    return centre / _WIDTH, width / _WIDTH, thickness / _WIDTH


class CloseUpTracker:
    """There are no landmarks to go by, so the mouth is found as the dark line between the lips."""

    def __init__(self) -> None:
        self.brightness = 0.0
        self._lines: list[tuple[float, float, float, float]] = []
        self._pose: Region | None = None
        self._signer = Signer()
        self._looked = self._signed = -np.inf
        self._reduction = 1

    def __call__(self, frame: VideoFrame) -> Mouth | None:
        picture = grey(frame.image, self._reduction)
        self._reduction = reduction_for(picture.shape[1] * self._reduction / _LEAST_PIXELS)
        if not 0 <= frame.time - self._looked < _LOOK_INTERVAL:
            self._looked, self.brightness = frame.time, float(picture[::4, ::4].mean())
            self._locate(picture)
        if self._pose is None:
            return None
        mouth = cut_mouth(picture, self._pose.scaled(picture.shape[1]))
        if not 0 <= frame.time - self._signed < _SIGNING_INTERVAL:
            self._signed = frame.time
            self._sign(picture)
        return Mouth(mouth.patch, mouth.box, signature=self._signer.packed)

    def _sign(self, picture: Pixels) -> None:
        """Where the lips are now: the pose lags, and a signature must not change as it settles."""
        x, y, width, _ = np.median(self._lines[-_LATEST_LOOKS:], axis=0)
        now = Region(complex(x, y), width / _LINE_WIDTH).scaled(picture.shape[1])
        self._signer.add(mouth_look(middle(cut_mouth(picture, now).patch)))

    def _locate(self, picture: Pixels) -> None:
        line = _dark_line(picture)
        if line is None:
            self._lines = self._lines[4:]
            self._pose = self._pose if self._lines else None
            return
        centre, width, thickness = line
        self._lines = [*self._lines, (centre.real, centre.imag, width, thickness)][-_LOOKS:]
        lines = np.array(self._lines)
        closed = lines[lines[:, 3] <= _CLOSED * np.median(lines[:, 3])]
        x, y = np.median(closed[-_LATEST_LOOKS:, :2], axis=0)
        now, pose = Region(complex(x, y), np.median(closed[:, 2]) / _LINE_WIDTH), self._pose
        if pose is not None:
            now = Region(
                pose.centre + max(1 / len(lines), _PLACE_SHARE) * (now.centre - pose.centre),
                pose.axis + max(1 / len(lines), _SIZE_SHARE) * (now.axis - pose.axis),
            )
        self._pose = now
