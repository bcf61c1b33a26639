"""Keyword spotting: find phrases anywhere in speech, against a filler that can say anything."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from lipwise.frontends.media import FRAME_RATE
from lipwise.models.decoding.graph import Tables, build_graph, entry_run
from lipwise.models.decoding.units import WordHmm
from lipwise.models.grammar.automaton import WordNetwork
from lipwise.models.stored import Floats, Indices

# A phrase has ended once its score has not risen for this long. What follows it is evidence too.
_SETTLING_FRAMES = 9
# A pause between a phrase's words costs this much a frame, which bounds it.
_PAUSE_COST = 0.3
_SLOWEST_FRAMES_PER_STATE = 15


class Spot(NamedTuple):
    """The phrase of that `number` began and ended so many frames ago."""

    number: int
    began: int
    ended: int


@njit(cache=True, nogil=True)
def _advance(
    graph: Tables,
    frames: Floats,
    filler_cost: float,
    gains: Floats,
    ages: Indices,
    peaks: Floats,
) -> None:
    """`gains` and `ages` are of the best path to each node and then to each junction. A junction's
    row of `peaks` is its best gain since it was last cleared, that path's age, and the time since.
    """
    nodes = len(graph.node_arc)
    moved, their_ages = np.empty_like(gains), np.empty_like(ages)
    is_rising = np.zeros(len(peaks), np.bool_)
    for scores in frames:
        filler = scores[0]
        for score in scores:
            filler = max(filler, score - filler_cost)
        moved.fill(-np.inf)
        gains[nodes], ages[nodes] = 0, 0
        for source in range(len(gains)):
            first, last = 0, 1
            if source >= nodes:
                # A phrase neither opens nor closes with a pause.
                first, last = graph.arc_first[source - nodes], graph.arc_first[source - nodes + 1]
                first += source == nodes or last - first == 1
            for arc in range(first, last):
                base = source if source < nodes else graph.arc_node[arc]
                run = graph.node_template[source] if source < nodes else entry_run(graph, arc)
                for move in range(graph.move_first[run], graph.move_first[run + 1]):
                    to, gain = (
                        base + graph.move_offset[move],
                        gains[source] + graph.move_score[move],
                    )
                    if gain > moved[to]:
                        moved[to], their_ages[to] = gain, ages[source] + 1
        for node in range(nodes):
            template = graph.node_template[node]
            emitted = graph.template_class[template]
            moved[node] += scores[emitted] - filler - _PAUSE_COST * (emitted == 0)
            to = nodes + graph.arc_target[graph.node_arc[node]]
            if moved[node] + graph.template_exit[template] > moved[to]:
                moved[to] = moved[node] + graph.template_exit[template]
                their_ages[to] = their_ages[node]
        for at in range(len(gains)):
            if at >= nodes:
                is_rising[at - nodes] = moved[at] > gains[at]
            gains[at], ages[at] = moved[at], their_ages[at]
        for junction in range(len(peaks)):
            peaks[junction, 2] += 1
            if gains[nodes + junction] > peaks[junction, 0] and is_rising[junction]:
                peaks[junction, 0], peaks[junction, 1] = (
                    gains[nodes + junction],
                    ages[nodes + junction],
                )
                peaks[junction, 2] = 0


class Spotter:
    """Reports each place where a phrase's gain over the filler peaks above 0."""

    def __init__(
        self,
        phrases: Sequence[Sequence[str]],
        hmm_of: Callable[[str], WordHmm],
        filler_cost: float,
    ) -> None:
        exits: list[dict[str, int]] = [{}]
        self._ends: list[int] = []
        for words in phrases:
            junction = 0
            for word in words:
                junction = exits[junction].setdefault(word, len(exits))
                exits += [{}] * (junction == len(exits))
            self._ends.append(junction)
        network = WordNetwork(exits, [junction in self._ends for junction in range(len(exits))])
        self._tables = build_graph(network, hmm_of).tables
        self._filler_cost = filler_cost
        states = max(sum(len(hmm_of(word).classes) for word in words) for words in phrases)
        self.longest_frames = min(states * _SLOWEST_FRAMES_PER_STATE, 10 * FRAME_RATE)
        size = len(self._tables.node_arc) + len(exits)
        self._gains, self._ages = np.empty(size, np.float32), np.zeros(size, np.int32)
        self._peaks = np.zeros((len(exits), 3), np.float32)
        self._restart()

    def _restart(self) -> None:
        self._gains.fill(-np.inf)
        self._peaks.fill(0)

    def __call__(self, scores: Floats) -> list[Spot]:
        """Take frames of class log-likelihoods."""
        _advance(self._tables, scores, self._filler_cost, self._gains, self._ages, self._peaks)
        return self._spots(_SETTLING_FRAMES)

    def end(self) -> list[Spot]:
        spots = self._spots(0)
        self._restart()
        return spots

    def _spots(self, settling_frames: int) -> list[Spot]:
        spots, peaks = [], self._peaks.tolist()
        for number, junction in enumerate(self._ends):
            gain, frames, since = peaks[junction]
            if gain > 0 and since >= settling_frames:
                self._peaks[junction, 0] = 0
                if frames + since <= self.longest_frames:
                    spots.append(Spot(number, int(frames + since), int(since)))
        return spots
