"""The endpointer: rules that say where an utterance stops, apart from the search itself."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from lipwise.configs.settings import RecognizerSettings
from lipwise.frontends.media import FRAME_RATE, Seconds

_LEAST_SPEECH_FRAMES = 12
# A word that follows other talk by less than this is likely a part of it.
_TALK_GAP_FRAMES = 35
# Less speech than this just after a cut is a click, and not the rest of an utterance.
_LEAST_TAIL_FRAMES = 3
# Talk has short pauses, so a command that comes soon after some must be followed by a longer one.
_PAUSE_AMID_TALK: Seconds = 0.5
# How long speech that the grammar does not follow is waited out, where it can be told from noise.
_LONGEST_DETOUR: Seconds = 3.0
# In loud noise, a seeming pause may be this much longer than the real one.
_HIDDEN_WORDS: Seconds = 0.7


class Place(Enum):
    """Where in the grammar the best path stands."""

    AFTER_WAKE = auto()
    MID_SENTENCE = auto()
    OPEN = auto()
    COMPLETE = auto()


class Talk(NamedTuple):
    """How many frames a run of talk has: with the earlier ones counting less, and in all."""

    faded: float = 0.0
    frames: int = 0


def adjoining_talk(voice_activity: np.ndarray) -> Talk:
    """The run that these frames end with."""
    faded, frames, quiet = 0.0, 0, 0
    for speech in voice_activity.tolist():
        quiet = 0 if speech else quiet + 1
        goes_on = quiet < _TALK_GAP_FRAMES
        faded, frames = (0.96 * faded + speech) * goes_on, (frames + speech) * goes_on
    return Talk(faded, frames)


class Endpointer:
    def __init__(self, settings: RecognizerSettings) -> None:
        self.settings = settings
        self._quiet_frames = self._speech_frames = 0
        self._tail_ends_after = self._tail_frames = 0

    def observe(self, voice_activity: np.ndarray) -> None:
        for speech in voice_activity.tolist():
            self._quiet_frames = 0 if speech else self._quiet_frames + 1
            self._speech_frames += speech
            if self._quiet_frames >= self._tail_ends_after:
                self._tail_ends_after = 0
            self._tail_frames += speech and self._tail_ends_after > 0

    def reconsider(self, voice_activity: np.ndarray) -> None:
        """The utterance's frames so far have been judged anew."""
        self._speech_frames = int(voice_activity.sum())
        self._quiet_frames = int(np.append(voice_activity[::-1], True).argmax())

    def leave_out(self, frames: int) -> None:
        self._quiet_frames += frames
        self._speech_frames = self._tail_frames = self._tail_ends_after = 0

    def restart(self) -> None:
        self._speech_frames = self._tail_frames = 0

    def expect_tail(self, pause: Seconds) -> None:
        """The sound was cut here. Speech before the next `pause` is the rest of something."""
        self._quiet_frames, self._tail_frames = 0, 0
        self._tail_ends_after = round(pause * FRAME_RATE)

    @property
    def heard_tail(self) -> bool:
        return self._tail_frames >= _LEAST_TAIL_FRAMES

    @property
    def heard_anything(self) -> bool:
        return self._speech_frames > 0

    @property
    def heard_speech(self) -> bool:
        return self._speech_frames >= _LEAST_SPEECH_FRAMES

    @property
    def speech_has_stopped(self) -> bool:
        """The rule for speech of which the grammar has taken no word."""
        return self._quiet_frames >= min(self.settings.pause_open * FRAME_RATE, _TALK_GAP_FRAMES)

    def sentence_has_ended(
        self, place: Place, paused: Seconds, amid_talk: bool, noisiness: float, more: Seconds = 0.0
    ) -> bool:
        """The rule for a best path that has been in a pause for `paused`, if that lasts `more`.

        `noisiness` goes from 0, where speech is clear, to 1, where whole words may be hidden.
        """
        settings = self.settings
        needed = {
            Place.AFTER_WAKE: settings.pause_after_wake,
            Place.MID_SENTENCE: settings.pause_incomplete,
            Place.OPEN: settings.pause_open,
            Place.COMPLETE: settings.pause_complete,
        }[place]
        if place in (Place.MID_SENTENCE, Place.OPEN):
            needed += noisiness * _HIDDEN_WORDS
        needed = max(needed, _PAUSE_AMID_TALK * amid_talk)
        # The search also "pauses" on speech that the grammar cannot follow; that is no ending.
        detour = max(settings.pause_incomplete, 0.0 if noisiness else _LONGEST_DETOUR)
        paused, quiet = paused + more, self._quiet_frames / FRAME_RATE + more
        return paused >= needed and (quiet >= needed * 0.75 or paused >= detour)
