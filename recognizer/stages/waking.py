"""The wake stage: while nobody speaks, the networks and all that follows them rest."""

from collections import deque

from lipwise.frontends.audio.voice_activity import VoiceActivity
from lipwise.frontends.media import Decibels
from lipwise.recognizer.stages.blocks import Block

# Waking costs far less than a lost command, so a faint chance of speech is enough.
# Where speech has lately been clear it may be less faint, and a moving mouth is no sign.
_LEAST_CHANCE, _LEAST_CHANCE_IF_CLEAR, _CLEAR_SNR = 0.01, 0.04, 10.0
# A voice is noticed late, so on waking these last blocks are scored after all.
_HISTORY_BLOCKS = 4
# Long enough for the networks' delay to run out.
_QUIET_BLOCKS = 2
# When the room's level has moved this far, the SNR and the weights need some blocks to follow it.
_DRIFT_DB, _FOLLOWING_BLOCKS = 6.0, 10


class WakeStage:
    def __init__(self) -> None:
        self._voice_activity = VoiceActivity()
        self._history: deque[Block] = deque(maxlen=_HISTORY_BLOCKS)
        self._rested = 0
        self._level = 0.0
        self._blocks_to_rest = _QUIET_BLOCKS

    def rests(self, block: Block, may_rest: bool, snr: Decibels | None, mouth_moves: bool) -> bool:
        """Whether `block` need not be scored for now."""
        chance, level = self._voice_activity(block.log_mel)
        if not self._rested:
            self._level = level
        is_clear = (snr or 0) > _CLEAR_SNR
        if chance > _LEAST_CHANCE_IF_CLEAR or (
            not is_clear and (chance > _LEAST_CHANCE or mouth_moves)
        ):
            self._blocks_to_rest = max(self._blocks_to_rest, _QUIET_BLOCKS + 1)
        if abs(level - self._level) > _DRIFT_DB:
            self._blocks_to_rest = _FOLLOWING_BLOCKS + 1
        self._blocks_to_rest = max(self._blocks_to_rest - 1, 0)
        if self._blocks_to_rest or not may_rest:
            return False
        self._history.append(block)
        self._rested += 1
        return True

    def wake(self) -> tuple[int, list[Block]]:
        """How many of the blocks that rested are left out, and the others."""
        if not self._rested:
            return 0, []
        history, left_out = list(self._history), self._rested - len(self._history)
        self._history.clear()
        self._rested, self._blocks_to_rest = 0, max(self._blocks_to_rest, _QUIET_BLOCKS)
        return left_out, history
