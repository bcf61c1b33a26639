"""The `Weights` events: one for every step, and as often while the networks rest."""

from lipwise.frontends.media import BLOCK_SECONDS
from lipwise.models.scorers.rows import MOST_TURNED, STATUS_LAYOUT, STATUS_WIDTH, Rows
from lipwise.models.stored import Floats
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.events import Box, Hint, Weights
from lipwise.recognizer.stages.fusion import Step

_DARK = 35.0


class WeightsReport:
    """`is_current` says that the last step's weights may still stand for what the camera shows."""

    def __init__(self, engine: Engine) -> None:
        self._names, self._camera = [stream.name for stream in engine.bundle.streams], engine.camera
        self.is_current = False
        self.last = Weights(0.0, {}, {}, {}, None, False, None, None, 0.0)
        self._status: Floats | None = None

    def __call__(self, step: Step, video_offset: float) -> Weights | None:
        """For a step's last frame, unless that time was reported at rest."""
        if step.rows.end <= self.last.time:
            return None
        count = len(self._names)
        shares = [sum(classes) / len(classes) for classes in step.weights[-1].tolist()]
        numbers = [round(x, 3) for x in shares + step.cues.reliability[-1].tolist()]
        weights, temporal, dispersion = (
            dict(zip(self._names, numbers[at : at + count], strict=True))
            for at in range(0, 3 * count, count)
        )
        snr = None if step.snr is None else round(float(step.snr[-1, 1]), 1)
        mouth, hint, camera = None, None, self._camera
        if camera is not None:
            mouth, hint = _view(step.rows[camera], used=shares[camera] > 0)
        face, time = mouth is not None, step.rows.end
        self.is_current, self._status = True, None
        self.last = Weights(
            time, weights, dispersion, temporal, snr, face, mouth, hint, video_offset
        )
        return self.last

    def at_rest(self, status: Floats) -> Weights:
        """The last weights again, a block later, with the view that `status` describes."""
        last = self.last
        mouth, hint = last.mouth, last.hint
        if status is not self._status:
            mouth, seen = _view(Rows(status, STATUS_LAYOUT), used=True)
            # Only the lip network can tell that a mouth is no longer covered.
            hint = hint if mouth and not seen and hint == "covered" else seen
            self._status = status
            self.is_current &= (mouth is not None) == last.face
        self.last = Weights(
            round(last.time + BLOCK_SECONDS, 3),
            last.weights.copy(),
            last.dispersion.copy(),
            last.temporal.copy(),
            last.snr_db,
            mouth is not None,
            mouth,
            hint,
            last.video_offset,
        )
        return self.last


def _view(rows: Rows, used: bool) -> tuple[Box | None, Hint | None]:
    last, columns = rows.values[-1, :STATUS_WIDTH].tolist(), rows.columns
    [brightness], place = last[columns["brightness"]], last[columns["box"]]
    if not brightness:
        return None, None
    if not any(place):
        return None, "too_dark" if brightness < _DARK else "no_face"
    box = Box(*(round(number, 4) for number in place))
    if brightness < _DARK:
        return box, "too_dark"
    if abs(*last[columns["turned"]]) > MOST_TURNED:
        return box, "turned"
    covered = not used and rows.present.all() and not rows.usable.any()
    return box, "covered" if covered else None
