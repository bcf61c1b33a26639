"""The wake stage: while nobody speaks, the networks and all that follows them rest."""

from collections import deque

from lipwise.frontends.audio.steadiness import Steadiness
from lipwise.frontends.audio.voice_activity import VoiceActivity
from lipwise.frontends.media import Decibels
from lipwise.recognizer.stages.blocks import Block

# Waking costs far less than a lost command, so a faint chance of speech is enough.
# Where speech has lately been clear it may be less faint, and a moving mouth is no sign.
_LEAST_CHANCE, _LEAST_CHANCE_IF_CLEAR, _CLEAR_SNR = 0.01, 0.04, 10.0
# A voice is noticed late, so on waking these last blocks are scored after all.
_HISTORY_BLOCKS, _ONSET_BLOCKS = 4, 2
# Until it has heard the room, the voice activity network may take a word for that.
_FIRST_BLOCKS = 6
# Long enough for the networks' delay to run out.
_QUIET_BLOCKS = 2
# When the room's level has moved this far, the SNR and the weights need some blocks to follow it.
_DRIFT_DB, _FOLLOWING_BLOCKS = 6.0, 10


class WakeStage:
    def __init__(self) -> None:
        self._steadiness, self._voice_activity = Steadiness(), VoiceActivity()
        self._history: deque[Block] = deque(maxlen=_HISTORY_BLOCKS)
        self._rested = self._unheard = 0
        self._level = self._chance = 0.0
        self._blocks_to_rest = _FIRST_BLOCKS

    def rests(self, block: Block, may_rest: bool, snr: Decibels | None, mouth_moves: bool) -> bool:
        """Whether `block` need not be scored for now."""
        is_steady, is_clear = self._steadiness(block.samples), (snr or 0) > _CLEAR_SNR
        if not self._rested:
            self._level = self._steadiness.level
        if self._rested and is_steady and is_clear and self._chance < _LEAST_CHANCE:
            self._unheard += 1
        elif self._may_be_speech(block, is_clear, mouth_moves):
            self._blocks_to_rest = max(self._blocks_to_rest, _QUIET_BLOCKS + 1)
        if abs(self._steadiness.level - self._level) > _DRIFT_DB:
            self._blocks_to_rest = _FOLLOWING_BLOCKS + 1
        self._blocks_to_rest -= self._blocks_to_rest > 0
        if self._blocks_to_rest or not may_rest:
            return False
        self._history.append(block)
        self._rested += 1
        return True

    def _may_be_speech(self, block: Block, is_clear: bool, mouth_moves: bool) -> bool:
        # A word may begin with a hiss or a hum that leaves the level steady.
        for back in range(-min(self._unheard, _ONSET_BLOCKS, len(self._history)), 0):
            self._voice_activity(self._history[back].log_mel)
        self._chance, self._unheard = self._voice_activity(block.log_mel), 0
        if is_clear:
            return self._chance > _LEAST_CHANCE_IF_CLEAR
        return self._chance > _LEAST_CHANCE or mouth_moves

    def wake(self) -> tuple[int, list[Block]]:
        """How many of the blocks that rested are left out, and the others."""
        if not self._rested:
            return 0, []
        history, left_out = list(self._history), self._rested - len(self._history)
        self._history.clear()
        self._rested, self._blocks_to_rest = 0, max(self._blocks_to_rest, _QUIET_BLOCKS)
        return left_out, history
