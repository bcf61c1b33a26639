"""Follow one face from picture to picture, and cut out its mouth, upright and at one scale."""

from collections import deque
from dataclasses import dataclass, field

import cv2
import numpy as np

from lipwise.frontends.media import Floats, Pixels, Seconds, VideoFrame
from lipwise.frontends.video import face_mesh
from lipwise.frontends.video.face_mesh import LEFT_EYE, RIGHT_EYE, Points, Region
from lipwise.frontends.video.pictures import grey, reduction_for
from lipwise.frontends.video.signature import Signer, face_look

# The unit of length is about the distance between the eyes' outer corners.
PATCH_WIDTH, PATCH_HEIGHT, PATCH_UNIT = 96, 80, 80
MESH_INTERVAL: Seconds = 0.42

_UPPER_LIP = [78, 191, 80, 81, 82, 13, 312, 311, 310, 415]
_INNER_LIP = [*_UPPER_LIP, 308, 324, 318, 402, 317, 14, 87, 178, 88, 95]
_CORNERS_AND_TOP = [61, 291, 13]
_NOSE = [1, 2, 4, 5, 6, 98, 168, 327]
_NOSE_SIDE, _NOSE_UNIT = 48, 48
_NOSE_CENTRE = np.full((1, 1, 2), (_NOSE_SIDE - 1) / 2, np.float32)
_SEARCH_INTERVAL: Seconds = 0.25
# (zoom, turn) of successive searches, for distant faces and for cameras mounted sideways.
_SEARCHES = ((1, 1), (2, 1), (1, 1j), (1, 1), (1, -1j), (1, -1))
_SMALLEST_UNIT_PIXELS = 48
_SAME_FACE_CORRELATION, _SAME_LOOK_CORRELATION = 0.72, 0.88
_CHANCES_TO_MATCH = 3
_PLAINLY_A_FACE, _PLAINLY_THE_NOSE = 14.0, 5.0
# How far a steady head may stray, in face units, and how many intervals it may go unmeshed.
_STEADY, _LONGEST_STRETCH = 0.12, 9


@dataclass(frozen=True, slots=True)
class Mouth:
    """A mouth in one picture.

    `lips` is the inner lip's width, height and area when last meshed, and `turned` how far the nose
    points sideways, in face units. `box` is the centre, width and height as fractions of the
    picture. `person` changes when the face does. `frozen`: it is a photograph, or the camera is
    repeating itself.
    """

    patch: Pixels
    box: tuple[float, float, float, float]
    lips: Floats = field(default_factory=lambda: np.zeros(3, np.float32))
    turned: float = 0.0
    person: int = 0
    signature: Floats | None = None
    frozen: bool = False


def cut_mouth(picture: Pixels, pose: Region) -> Mouth:
    """`pose` has its origin between the lips."""
    centred = Region(pose.centre + 0.08j * pose.axis, pose.axis)
    (height, width), unit = picture.shape, abs(pose.axis)
    box = (pose.centre.real / width, pose.centre.imag / height, unit / width, unit / 2 / height)
    return Mouth(centred.cut(picture, PATCH_WIDTH, PATCH_HEIGHT, PATCH_UNIT), box)


def _meshed(picture: Pixels, detected: Region) -> tuple[float, Points]:
    rough = face_mesh.mesh(picture, detected)
    return face_mesh.mesh(picture, face_mesh.region_around(rough[1])) if rough[0] > 0 else rough


class MouthTracker:
    """Meshes the face every `mesh_interval`, and follows the nose by optical flow in between.

    If `sparing`, the interval is stretched while the head stays where it was last meshed.
    """

    def __init__(self, mesh_interval: Seconds = MESH_INTERVAL, sparing: bool = False) -> None:
        self.brightness = 0.0  # of the mouth, or of the whole picture when there is no face
        self._mesh_interval, self._stretch = mesh_interval, 1
        self._longest_stretch = _LONGEST_STRETCH if sparing else 1
        self._strayed = 0j
        self.strayed = 0.0  # how far the head was from its last mesh in the last picture
        self._reduction = 1
        self.picture: Pixels = np.zeros((0, 0), np.uint8)  # the last one, as it was decoded
        self._pose: Region | None = None
        self._face = Region(0, 1)  # where to mesh, relative to the pose
        self._last_seen: complex | None = None
        self._looked: Seconds = -np.inf
        self._searches = 0
        self._nose = np.zeros((_NOSE_SIDE, _NOSE_SIDE), np.uint8)
        self._lips = np.zeros(3, np.float32)
        self._turned = 0.0
        self._person, self._signer = 0, Signer()
        self._looks: deque[Floats] = deque(maxlen=16)
        self._chances = _CHANCES_TO_MATCH
        self._meshes = 0
        self._mouth_place, self._mouth_width = 0j, 0.0

    @property
    def face(self) -> Region | None:
        """Where the face is in `picture`."""
        if (pose := self._pose) is None:
            return None
        return Region(pose.centre + self._face.centre * pose.axis, self._face.axis * pose.axis)

    def start(self, beside: MouthTracker, region: Region, time: Seconds) -> bool:
        """Take up the face in a region of another tracker's picture, if there is one."""
        self.picture, self._reduction, self._looked = beside.picture, beside._reduction, time
        presence, points = _meshed(self.picture, region)
        if presence > 0:
            self._settle(self.picture, points)
        return presence > 0

    def __call__(self, frame: VideoFrame) -> Mouth | None:
        wait = _SEARCH_INTERVAL if self._pose is None else self._mesh_interval * self._stretch
        # Pictures may come a little out of order, but a long step back is a new clock.
        due = not wait or not -_SEARCH_INTERVAL < frame.time - self._looked < wait
        if self._pose is None and not due:
            return None
        picture = self._picture(frame)
        if self._pose is not None:
            followed = self._follow(picture, self._pose)
            self.strayed = abs(self._strayed) if followed else _STEADY
            if not followed:
                self._chances = self._chances or _CHANCES_TO_MATCH
            if due or not followed:
                self._mesh(picture, self._pose)
                due = True
        if self._pose is None:
            self._search(picture)
        if self._pose is None:
            self.brightness = float(picture[::8, ::8].mean())
            self._looked, self._chances = frame.time, _CHANCES_TO_MATCH
            return None
        mouth = cut_mouth(picture, self._pose)
        if due:
            self._looked, self.brightness = frame.time, float(mouth.patch.mean())
        signature = self._signer.packed
        return Mouth(mouth.patch, mouth.box, self._lips, self._turned, self._person, signature)

    def _picture(self, frame: VideoFrame) -> Pixels:
        """The frame, as small as the face allows. A change of size rescales the pose."""
        if self._pose is None:
            self._reduction = reduction_for(max(self.picture.shape) * self._reduction / 320)
        elif not 0.9 < (spare := abs(self._pose.axis) / _SMALLEST_UNIT_PIXELS) < 2.2:
            self._reduction = reduction_for(spare * self._reduction)
        picture = grey(frame.image, self._reduction)
        if picture.shape != self.picture.shape and self._pose is not None:
            self._pose = self._pose.scaled(picture.shape[1] / self.picture.shape[1])
        self.picture = picture
        return picture

    @staticmethod
    def _cut_nose(picture: Pixels, pose: Region) -> Pixels:
        nose = Region(pose.centre - 0.4j * pose.axis, pose.axis)
        return nose.cut(picture, _NOSE_SIDE, _NOSE_SIDE, _NOSE_UNIT)

    def _follow(self, picture: Pixels, pose: Region) -> bool:
        now = self._cut_nose(picture, pose)
        moved, found, error = cv2.calcOpticalFlowPyrLK(
            self._nose, now, _NOSE_CENTRE, _NOSE_CENTRE.copy(), winSize=(32, 21), maxLevel=0
        )
        shift = complex(*(moved - _NOSE_CENTRE).ravel()) / _NOSE_UNIT
        if not found.item() or error.item() > 12 or abs(shift) > 0.12:
            return False
        self._pose = Region(pose.centre + shift * pose.axis, pose.axis)
        self._strayed += shift
        if abs(self._strayed) > _STEADY or error.item() > _PLAINLY_THE_NOSE:
            self._stretch = 1
        return True

    def _mesh(self, picture: Pixels, pose: Region) -> None:
        region = self.face
        assert region is not None
        presence, points = face_mesh.mesh(picture, region)
        moved = face_mesh.region_around(points)
        # A face that has jumped was meshed off-centre, and so inexactly.
        jump = abs(moved.centre - region.centre) + abs(moved.axis - region.axis)
        if presence > 0 and jump > abs(pose.axis) / 4:
            presence, points = face_mesh.mesh(picture, moved)
        if presence > 0:
            self._settle(picture, points)
        else:
            self._pose = None

    def _search(self, picture: Pixels) -> None:
        height, width = picture.shape
        zoom, turn = _SEARCHES[self._searches % len(_SEARCHES)]
        self._searches += 1
        view = Region(complex(width, height) / 2, turn * max(width, height) / zoom)
        found = self._find(picture, view)
        # A face upside down passes for a poor upright one.
        if 0 < found[0] < _PLAINLY_A_FACE:
            turned = self._find(picture, Region(view.centre, -view.axis))
            found = max(found, turned, key=lambda face: face[0])
        if found[0] > 0:
            self._searches = 0
            self._settle(picture, found[1])
            if found[0] > _PLAINLY_A_FACE and not self._chances:
                self._stretch = self._longest_stretch

    def _find(self, picture: Pixels, view: Region) -> tuple[float, Points]:
        """Mesh the largest face, unless one is where ours just was."""
        faces = face_mesh.detect_faces(picture, view)
        if not faces:
            return -np.inf, np.zeros(0, complex)
        last = self._last_seen * picture.shape[1] if self._last_seen is not None else None
        near = [f for f in faces if last is not None and abs(f.centre - last) < abs(f.axis) / 2]
        return _meshed(picture, max(near or faces, key=lambda face: abs(face.axis)))

    def _settle(self, picture: Pixels, points: Points) -> None:
        """Move the pose toward where the landmarks put it."""
        head = Region(points[_NOSE].mean(), points[RIGHT_EYE] - points[LEFT_EYE])
        local = (points - head.centre) / head.axis
        if self._chances:
            self._signer.restart()
        self._signer.add(face_look(picture, points, head.axis))
        self._recognise(picture, head)
        # The mouth's place on the head is averaged, so that speaking does not move the patch.
        self._meshes += 1
        share = 1 / min(self._meshes, 20)
        left, right, _ = corners = local[_CORNERS_AND_TOP]
        self._mouth_place += share * (corners.mean() - self._mouth_place)
        self._mouth_width += share * (abs(right - left) - self._mouth_width)
        pose = Region(
            head.centre + self._mouth_place * head.axis,
            head.axis * (0.5 + 0.85 * self._mouth_width),
        )
        steady = False
        if self._pose is not None and self._meshes > 1:
            shift, turn = pose.centre - self._pose.centre, pose.axis - self._pose.axis
            # Small differences are mostly the landmarks' own jitter.
            trust = min(0.2 + (6 * (abs(shift) + abs(turn)) / abs(pose.axis)) ** 2, 1)
            pose = Region(self._pose.centre + trust * shift, self._pose.axis + trust * turn)
            steady = trust < 0.5
        self._stretch = self._longest_stretch if steady else 1
        self._strayed = 0j
        face = face_mesh.region_around(points)
        self._face = Region((face.centre - pose.centre) / pose.axis, face.axis / pose.axis)
        self._pose, self._nose = pose, self._cut_nose(picture, pose)
        self._last_seen = face.centre / picture.shape[1]
        self._turned = float((local[4] - (local[LEFT_EYE] + local[RIGHT_EYE]) / 2).real)
        lip = local[_INNER_LIP]
        area = abs((lip.conj() * np.roll(lip, -1)).imag.sum()) / 2
        self._lips = np.array([abs(lip[10] - lip[0]), abs(lip[15] - lip[5]), area], np.float32)

    def _recognise(self, picture: Pixels, head: Region) -> None:
        """After a break in tracking, tell by the upper face whether this is another person.

        One mismatch may be a blink, so the face gets several chances.
        """
        upper = Region(head.centre - 0.25j * head.axis, head.axis).cut(picture, 60, 44, 48)
        tones = np.log1p(upper, dtype=np.float32)
        detail = cv2.GaussianBlur(tones, (0, 0), 1) - cv2.GaussianBlur(tones, (0, 0), 3)
        look = np.asarray(detail.ravel() / (np.linalg.norm(detail) + 1e-6), np.float32)
        if self._chances:
            if self._looks and max(look @ known for known in self._looks) < _SAME_FACE_CORRELATION:
                self._chances, self._meshes = self._chances - 1, 0
                if self._chances:
                    return
                self._person += 1
                self._looks.clear()
            self._chances = 0
        # Keep the ways that this face has looked, in other poses and lights.
        if all(look @ known < _SAME_LOOK_CORRELATION for known in self._looks):
            self._looks.append(look)
