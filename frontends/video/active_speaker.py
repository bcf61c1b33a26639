"""Among the faces in view, follow the one that speaks."""

from dataclasses import replace

import cv2
import numpy as np

from lipwise.frontends.media import Floats, Pixels, Seconds, VideoFrame
from lipwise.frontends.video import face_mesh
from lipwise.frontends.video.face_mesh import Region
from lipwise.frontends.video.lips import coarse, difference
from lipwise.frontends.video.mouth import Mouth, MouthTracker

_MOST_FACES, _PERSONS_PER_FACE = 3, 4096
_LOOK_INTERVAL, _LONGEST_LOOK = 0.11, 0.35
# Activity is the `coarse` mouth's change between looks, beyond that of rest, up to a limit.
_AT_REST, _MOST_CHANGE, _SPEAKING = 0.05, 0.25, 0.04
_RISING, _FALLING, _HABIT = 0.5, 0.12, 0.04
_LEAD_TO_TAKE_OVER = 1.4
# Long enough for a block with no mouth, at which the lip network forgets the last face.
_HANDOVER: Seconds = 0.12
# A head that does not stray so far, in face units, for so long is a photograph: at first; later.
_ALIVE, _FIRST_PATIENCE, _PATIENCE = 0.002, 0.6, 5.0
_THUMBNAIL, _CHANGED_LEVELS = (64, 48), 8
# Fruitless searches grow rarer: the first interval, and the longest while at rest and speaking.
_SEARCH_INTERVALS = 0.2, 1.0, 3.0
_SPEAKERS_PAUSE: Seconds = 1.0


class _Face:
    def __init__(self, tracker: MouthTracker, number: int) -> None:
        self.tracker, self._number = tracker, number
        self.activity, self.has_moved = 0.0, False
        self._usual_activity = 0.0
        self.mouth: Mouth | None = None
        self._look: Floats | None = None
        self._looked: Seconds = -np.inf
        self._alive_until: Seconds = -np.inf

    def follow(self, frame: VideoFrame) -> Mouth | None:
        mouth, was_lost = self.tracker(frame), self.mouth is None
        if mouth is None:
            self.mouth, self.activity, self._look = None, 0.0, None
            return None
        if was_lost:
            self._alive_until, self.has_moved = frame.time + _FIRST_PATIENCE, False
        moved = self.tracker.strayed > _ALIVE
        if (waited := abs(frame.time - self._looked)) >= _LOOK_INTERVAL:
            look = coarse(mouth)
            change = max(min(difference(look, self._look) or 0.0, _MOST_CHANGE) - _AT_REST, 0.0)
            self._look, self._looked, moved = look, frame.time, moved or change > _SPEAKING
            change *= waited < _LONGEST_LOOK
            share = _RISING if change > self.activity else _FALLING
            self.activity += share * (change - self.activity)
            self._usual_activity += _HABIT * (change - self._usual_activity)
        if moved:
            self._alive_until, self.has_moved = frame.time + _PATIENCE, True
        person = self._number * _PERSONS_PER_FACE + mouth.person % _PERSONS_PER_FACE
        self.mouth = replace(mouth, person=person, frozen=frame.time > self._alive_until)
        return self.mouth

    @property
    def claim(self) -> float:
        """It is better for the nearer face, and for one that does not talk or chew all the time."""
        unusual = max(self.activity - self._usual_activity, self.activity / 5)
        return unusual * self.mouth.box[2] if self.mouth else 0.0


class ActiveSpeakerTracker:
    """Other faces are looked for only where the picture changes, and are then watched too."""

    def __init__(self, mesh_interval: Seconds, sparing: bool) -> None:
        self.brightness = 0.0
        self._mesh_interval, self._sparing = mesh_interval, sparing
        self._followed = _Face(MouthTracker(mesh_interval, sparing), 0)
        self._others: list[_Face] = []
        self._faces_found = 1
        self._compared = self._searched = self._switched = self._spoke = -np.inf
        self._search_interval = _SEARCH_INTERVALS[0]
        self._thumbnail: Pixels | None = None

    def __call__(self, frame: VideoFrame) -> Mouth | None:
        mouth = self._followed.follow(frame)
        self.brightness = self._followed.tracker.brightness
        if self._others and abs(frame.time - self._compared) >= _LOOK_INTERVAL:
            self._compared = frame.time
            self._compare(frame)
        if self._followed.activity > _SPEAKING:
            self._spoke = frame.time
        longest = _SEARCH_INTERVALS[1 + (abs(frame.time - self._spoke) < _SPEAKERS_PAUSE)]
        if mouth and abs(frame.time - self._searched) >= min(self._search_interval, longest):
            self._searched = frame.time
            self._look_around(frame)
        return None if abs(frame.time - self._switched) < _HANDOVER else mouth

    def _compare(self, frame: VideoFrame) -> None:
        ours, own = self._followed, self._followed.mouth
        self._others = [
            face
            for face in self._others
            if (mouth := face.follow(frame))
            and not (own and np.allclose(mouth.box[:2], own.box[:2], atol=own.box[3]))
        ]
        if not self._others:
            return
        best = max(self._others, key=lambda face: face.claim)
        speaks = best.activity > _SPEAKING and best.claim > _LEAD_TO_TAKE_OVER * ours.claim
        if speaks or own is None or (own.frozen and best.has_moved):
            self._others = [x for x in (*self._others, ours) if x is not best and x.mouth]
            self._followed, self._switched = best, frame.time

    def _look_around(self, frame: VideoFrame) -> None:
        picture, own = self._followed.tracker.picture, self._followed.tracker.face
        height, width = picture.shape
        before = self._thumbnail
        step = max(width // (2 * _THUMBNAIL[0]), 1)
        thumbnail = cv2.resize(picture[::step, ::step], _THUMBNAIL, interpolation=cv2.INTER_AREA)
        self._thumbnail = np.asarray(thumbnail, np.uint8)
        if before is None or own is None:
            return
        changes, scale = cv2.absdiff(thumbnail, before), _THUMBNAIL[0] / width
        known = [(own.centre, abs(own.axis))]
        for face in self._others:
            if region := face.tracker.face:
                factor = width / face.tracker.picture.shape[1]
                known.append((region.centre * factor, abs(region.axis) * factor))
        for centre, size in known:
            left, right = ((centre.real + side * size / 2) * scale for side in (-1, 1))
            top = (centre.imag - 0.6 * size) * _THUMBNAIL[1] / height
            changes[max(int(top), 0) :, max(int(left), 0) : max(int(right) + 1, 0)] = 0
        if np.count_nonzero(changes > _CHANGED_LEVELS) == 0:
            self._search_interval = max(self._search_interval / 2, _SEARCH_INTERVALS[0])
            return
        self._search_interval = min(2 * self._search_interval, _SEARCH_INTERVALS[-1])
        _, _, _, (x, y) = cv2.minMaxLoc(cv2.blur(changes.astype(np.float32), (5, 5)))
        side = min(3 * abs(own.axis), max(width, height))
        view = Region(
            complex(x / scale, y * height / _THUMBNAIL[1]), own.axis / abs(own.axis) * side
        )
        new = [
            found
            for found in face_mesh.detect_faces(picture, view)
            if all(abs(found.centre - centre) > size / 2 for centre, size in known)
        ]
        if new:
            self._watch(max(new, key=lambda found: abs(found.axis)), frame)

    def _watch(self, region: Region, frame: VideoFrame) -> None:
        tracker = MouthTracker(self._mesh_interval, self._sparing)
        face = _Face(tracker, self._faces_found % _PERSONS_PER_FACE)
        if tracker.start(self._followed.tracker, region, frame.time) and face.follow(frame):
            self._faces_found += 1
            kept = sorted(self._others, key=lambda other: -other.claim)[: _MOST_FACES - 2]
            self._others, self._search_interval = [*kept, face], _SEARCH_INTERVALS[0]
