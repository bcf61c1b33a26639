"""Tell the user's speech from other talk, by its level and by the mouth on camera.

The user is the loudest voice that goes with a speaking mouth, if one is in view. Other talk is
background once there is too much of it to be a soft word of the user's own. A pause may then
explain its frames, so the search and the endpointer pass over it.
"""

import numpy as np
from numba import njit

from lipwise.frontends.media import FRAME_RATE
from lipwise.models.scorers.rows import Rows
from lipwise.models.stored import Floats
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.stages.fusion import Step

# A frame's cues: its level in dB; whether anybody speaks; whether a mouth in clear view speaks (1)
# or is still (-1); and how much its picture changes.
_LEVEL, _VOICE, _MOUTH, _MOTION = _CUES = range(4)
_CONTEXT_FRAMES = 3 * FRAME_RATE
# Weak consonants lie this near to a loud frame, and the mouth may be this far out of step.
_CONSONANT_FRAMES, _MOUTH_REACH = 6, 6
# A speaker's level is that which a few frames reach, or in a long utterance a share of them.
_PEAK_FRAMES, _PEAK_SHARE, _SYLLABLES_RANGE = 4, 0.2, 12
_HIGHEST, _LEVELS = 40.0, 140
_LEAST_MOUTHING, _SENTENCE_MOUTHING = 6, 40
_RESTING_MOTION, _EVEN_CHANCE = 0.3, np.log(0.5)
# An utterance keeps this much of what came before the user spoke.
_LEAD_FRAMES = 12
_LOWEST_BAND = 5  # 200 Hz
# For so long after a command amid fainter talk, that talk stays background.
_HELD_FRAMES = 5 * FRAME_RATE


@njit(cache=True, nogil=True, fastmath=True)
def _levels(log_mel: Floats, out: Floats) -> None:
    bands = log_mel.shape[1] // 2
    for frame in range(len(log_mel)):
        power = 0.0
        for band in range(_LOWEST_BAND, bands):
            mean = (log_mel[frame, band] + log_mel[frame, bands + band]) / 2
            power += np.exp(4 * np.log(10) * (mean - 1))
        out[frame] = 10 * np.log10(power)


@njit(cache=True, nogil=True)
def _widened(marked: np.ndarray, reach: int) -> np.ndarray:
    wide = marked.copy()
    for frame in range(len(marked)):
        if marked[frame]:
            for near in range(max(frame - reach, 0), min(frame + reach + 1, len(marked))):
                wide[near] = True
    return wide


@njit(cache=True, nogil=True)
def _peak(cues: Floats, among: np.ndarray, first: int) -> float:
    """The level that the loud syllables of these voiced frames reach, which no click sets."""
    counts, near_top, louder = np.zeros(_LEVELS, np.int32), 0, 0
    for frame in range(first, len(cues)):
        if cues[frame, _VOICE] and among[frame]:
            counts[min(max(int(_HIGHEST - cues[frame, _LEVEL]), 0), _LEVELS - 1)] += 1
    for below in range(_LEVELS):
        louder += counts[below]
        if louder >= _PEAK_FRAMES:
            if not near_top:
                for near in range(min(below + _SYLLABLES_RANGE, _LEVELS)):
                    near_top += counts[near]
            if louder >= _PEAK_SHARE * near_top:
                return _HIGHEST - below
    return _HIGHEST - _LEVELS


@njit(cache=True, nogil=True)
def _motion(cues: Floats, among: np.ndarray) -> float:
    total, count = 0.0, 0
    for frame in range(len(cues)):
        if cues[frame, _VOICE] and among[frame]:
            total, count = total + cues[frame, _MOTION], count + 1
    return total / max(count, 1)


@njit(cache=True, nogil=True)
def _mouthed(cues: Floats, first: int, margin: float) -> np.ndarray:
    """The frames that the mouth allows to be the user's; all, if it has not been seen to speak."""
    moving, count = np.zeros(len(cues), np.bool_), 0
    for frame in range(len(cues)):
        moving[frame] = cues[frame, _MOUTH] >= 0
        count += frame >= first and cues[frame, _MOUTH] > 0 and cues[frame, _VOICE] > 0
    allowed = _widened(moving, _MOUTH_REACH)
    # The lip network misses much of some faces' speech, and chewing would cut single words out of
    # other talk. So the mouthed speech must be louder, or else long and plain to see.
    stands_out = _peak(cues, allowed, first) > _peak(cues, ~allowed, 0) + margin
    is_plain = _motion(cues, ~allowed) <= _RESTING_MOTION * _motion(cues, allowed)
    if not (count >= _LEAST_MOUTHING if stands_out else count >= _SENTENCE_MOUTHING and is_plain):
        allowed.fill(True)
    return allowed


@njit(cache=True, nogil=True)
def _loud(cues: Floats, allowed: np.ndarray, floor: float) -> np.ndarray:
    loud = allowed.copy()
    for frame in range(len(cues)):
        loud[frame] &= cues[frame, _VOICE] > 0 and cues[frame, _LEVEL] >= floor
    return loud


@njit(cache=True, nogil=True)
def _around(cues: Floats, loud: np.ndarray, first: int) -> tuple[np.ndarray, int, int]:
    """The faint frames that are not amid the utterance's loud ones, and how many of them are
    voiced before those and after them.
    """
    near, start, end = _widened(loud, _CONSONANT_FRAMES), len(cues), 0
    for frame in range(first, len(cues)):
        if near[frame]:
            start, end = min(start, frame), frame + 1
    before = after = 0
    for frame in range(len(cues)):
        near[frame] = not (near[frame] or start <= frame < end)
        if near[frame] and cues[frame, _VOICE]:
            before, after = before + (frame < start), after + (frame >= start)
    return near, before, after


def mouth_cue(video: Rows, engine: Engine) -> Floats:
    """Per frame: 1 if a mouth in clear view more likely speaks, -1 if it is still, 0 if unseen."""
    assert engine.camera is not None
    still = video["scores"][:, 0] > _EVEN_CHANCE - engine.log_priors[engine.camera][0]
    cue: Floats = np.where(still, -video.usable, video.usable)
    return cue


class Foreground:
    """Holds the steps of the utterance in progress, and the cues of a few seconds before it."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._tuning = engine, engine.bundle.tuning.foreground
        microphone = engine.microphone
        has_log_mel = engine.bundle.streams[microphone].front_end == "log_mel"
        self._hears_levels = has_log_mel and "input" in engine.layouts[microphone]
        self._heard: list[Step] = []
        self._cues = np.zeros((0, len(_CUES)), np.float32)
        self._first = 0
        # Per frame, how far a pause may fall behind the best class: 0 in the background.
        self._pause_costs: Floats | None = None
        self._level = self._held_level = -np.inf
        self._held_frames = 0

    def add(self, step: Step) -> bool:
        """Returns whether earlier frames have changed sides, so that `steps` must be read anew."""
        cues = np.zeros((len(step.fused), len(_CUES)), np.float32)
        cues[:, _VOICE] = step.fused.argmax(axis=1) > 0
        if self._hears_levels:
            _levels(step.rows.audio["input"], cues[:, _LEVEL])
            if (video := step.rows.video) is not None and video.present[-1]:
                cues[:, _MOUTH] = mouth_cue(video, self._engine)
                cues[:, _MOTION] = video["motion"][:, 0]
        known, before = len(self._cues), self._pause_costs
        self._heard.append(step)
        self._cues = np.concatenate([self._cues, cues])
        self._held_frames -= len(cues)
        self._pause_costs = now = self._find_background()
        if now is None or before is None:
            changed = now is not before
        else:
            changed = not np.array_equal(now[self._first : known], before[self._first :])
        if changed and now is not None:
            self._drop_lead(now)
        return changed

    def _find_background(self) -> Floats | None:
        cues, first, tuning = self._cues, self._first, self._tuning
        self._level = -np.inf
        if not self._hears_levels or not cues[first:, _VOICE].any():
            return None
        allowed = _mouthed(cues, first, tuning.mouth_margin)
        user = max(_peak(cues, allowed, first), self._held_level if self._held_frames > 0 else -99)
        floor = user - tuning.fainter_by
        around, before, after = _around(cues, _loud(cues, allowed, floor), first)
        if before + after < tuning.far_frames:
            return None
        other = _peak(cues, around, 0)
        if before < tuning.frames_before and before + after < tuning.frames_in_all:
            is_far = user - other > tuning.far_by
            return np.where(around, 0, np.inf).astype(np.float32) if is_far else None
        # The other talker's loudest syllables reach above the first floor.
        floor = max(floor, min(other + tuning.talker_range, user - tuning.least_fainter_by))
        loud, self._level = _loud(cues, allowed, floor), user
        costs: Floats = _widened(loud, _CONSONANT_FRAMES) * np.float32(tuning.consonant_cost)
        costs[loud] = np.inf
        return costs

    def _drop_lead(self, pause_costs: Floats) -> None:
        spare = int((pause_costs[self._first :] > 0).argmax()) - _LEAD_FRAMES
        ends = np.cumsum([len(step.fused) for step in self._heard])
        self.keep(len(ends) - int(np.searchsorted(ends, spare, "right")))

    def keep(self, steps: int) -> None:
        """The utterance is now the last so many steps, and what came before is its context."""
        self._heard = self._heard[max(len(self._heard) - steps, 0) :]
        frames = sum(len(step.fused) for step in self._heard)
        kept = slice(-(frames + _CONTEXT_FRAMES), None)
        self._cues = self._cues[kept]
        self._first = len(self._cues) - frames
        if self._pause_costs is not None:
            self._pause_costs = self._pause_costs[kept]

    def leave_out(self, frames: int) -> None:
        """So many frames went by in which nobody spoke. Call `keep` next."""
        self._held_frames -= frames
        quiet = min(frames, _CONTEXT_FRAMES)
        self._cues = np.concatenate([self._cues, np.zeros((quiet, len(_CUES)), np.float32)])
        if self._pause_costs is not None:
            self._pause_costs = np.concatenate([self._pause_costs, np.zeros(quiet, np.float32)])

    def forget_user(self) -> None:
        """What was just said was a command, so it does not count against the next."""
        self._cues[self._voice(slice(None)), _VOICE] = 0
        self._held_level, self._held_frames = self._level, _HELD_FRAMES

    def steps(self, count: int | None = None) -> list[Step]:
        """The utterance, or its last `count` steps, with the background open to a pause."""
        steps = self._heard[-count:] if count else self._heard[:]
        if (costs := self._pause_costs) is not None:
            end = len(costs)
            for at in reversed(range(len(steps))):
                start = end - len(steps[at].fused)
                if min(costs[start:end].tolist()) < np.inf:
                    steps[at] = steps[at].with_pauses(costs[start:end])
                end = start
        return steps

    @property
    def length(self) -> int:
        """The utterance's, in steps."""
        return len(self._heard)

    def voice_activity(self, frames: int | None = None) -> np.ndarray:
        """Whether the user is heard in each frame of the utterance, or of its last `frames`."""
        return self._voice(slice(-frames if frames else self._first, None))

    def context_voice_activity(self) -> np.ndarray:
        return self._voice(slice(self._first))

    def _voice(self, frames: slice) -> np.ndarray:
        voice: np.ndarray = self._cues[frames, _VOICE] > 0
        return voice if self._pause_costs is None else voice & (self._pause_costs[frames] > 0)
