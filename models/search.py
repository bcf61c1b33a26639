"""Frame-synchronous beam search that keeps the best few word sequences in every node.

Tokens carry only a score and a word sequence. Times come afterwards, from `alignment`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from lipwise.models.graph import FIRST_WORD, Graph, Tables
from lipwise.models.stored import Floats, Indices

RIVALS = 4
NO_BEAM = 1e9
_MAX_ACTIVE, _CAPACITY = 3000, 24_000
_HISTORIES = 2**16
# Places in the array of counters.
_SIDE, _ACTIVE, _JUNCTIONS, _SEQUENCES, _BEST_NODE, _BEST_SEQUENCE, _PAUSED = range(7)


class _State(NamedTuple):
    """Lists 0 and 1 hold the nodes of alternate frames; list 2 the junctions between frames."""

    members: Indices  # (list, slot)
    scores: Floats  # (list, slot, rival), best first, relative to the frame's best
    sequences: Indices  # (list, slot, rival)
    slots: Indices  # per node, then per junction: its slot in the list being filled, or -1
    previous: Indices  # per word sequence
    word: Indices
    table: Indices  # open addressing from (previous, word) to the sequence
    counters: Indices


@njit(cache=True, inline="always")
def _offer(scores: Floats, sequences: Indices, slot: int, score: float, sequence: int) -> None:
    """Keep a token if it is among the slot's best, and the best of its word sequence."""
    place = RIVALS - 1
    if score <= scores[slot, place]:
        return
    for rival in range(RIVALS - 1):
        if sequences[slot, rival] == sequence:
            if score <= scores[slot, rival]:
                return
            place = rival
            break
    while place > 0 and scores[slot, place - 1] < score:
        scores[slot, place] = scores[slot, place - 1]
        sequences[slot, place] = sequences[slot, place - 1]
        place -= 1
    scores[slot, place], sequences[slot, place] = score, sequence


@njit(cache=True)
def _extend(state: _State, sequence: int, word: int) -> int:
    """The number of `sequence` followed by `word`, or -1 if there is no room for it."""
    at = (sequence * 40503 + word * 2654435761) % len(state.table)
    while state.table[at]:
        found: int = state.table[at]
        if state.previous[found] == sequence and state.word[found] == word:
            return found
        at = (at + 1) % len(state.table)
    added: int = state.counters[_SEQUENCES]
    if added == len(state.word):
        return -1
    state.counters[_SEQUENCES] += 1
    state.table[at], state.previous[added], state.word[added] = added, sequence, word
    return added


@njit(cache=True, nogil=True)
def _advance(graph: Tables, state: _State, frames: Floats, beam: float) -> float:
    """Returns what the best path gained."""
    counters, slots, capacity = state.counters, state.slots, state.members.shape[1]
    nodes, gained = len(graph.node_arc), 0.0
    for emitted in frames:
        old, new = counters[_SIDE], 1 - counters[_SIDE]
        members, scores, sequences = state.members[new], state.scores[new], state.sequences[new]
        count, best = 0, -np.inf
        # Every token moves on: within its word, or from a junction into the words that leave it.
        for source in (old, np.int32(2)):
            inside = source != 2
            from_scores, from_sequences = state.scores[source], state.sequences[source]
            for slot in range(counters[_ACTIVE if inside else _JUNCTIONS]):
                member = state.members[source, slot]
                arcs = (0, 1) if inside else (graph.arc_first[member], graph.arc_first[member + 1])
                for arc in range(arcs[0], arcs[1]):
                    if inside:
                        base, run = member, graph.node_template[member]
                        first, offsets, costs = (
                            graph.move_first,
                            graph.move_offset,
                            graph.move_score,
                        )
                    else:
                        base, run = graph.arc_node[arc], graph.arc_word[arc]
                        first, offsets, costs = (
                            graph.entry_first,
                            graph.entry_offset,
                            graph.entry_score,
                        )
                    for move in range(first[run], first[run + 1]):
                        node = base + offsets[move]
                        gain = (
                            costs[move] + emitted[graph.template_class[graph.node_template[node]]]
                        )
                        for rival in range(RIVALS):
                            score = from_scores[slot, rival] + gain
                            if not score > best - beam or (slots[node] < 0 and count == capacity):
                                break
                            if slots[node] < 0:
                                slots[node], members[count] = count, node
                                scores[count], sequences[count] = -np.inf, -1
                                count += 1
                            _offer(
                                scores, sequences, slots[node], score, from_sequences[slot, rival]
                            )
                            best = max(best, score)
        floor, gained = best - beam, gained + best
        if count > _MAX_ACTIVE:
            floor = _crowded_floor(scores[:count, 0], best, beam)
        # Prune, and carry the tokens that end a word to its junction.
        kept, junctions, top = 0, 0, -np.inf
        for slot in range(count):
            node = members[slot]
            slots[node] = -1
            if scores[slot, 0] < floor:
                continue
            members[kept] = node
            for rival in range(RIVALS):
                scores[kept, rival] = scores[slot, rival] - best
                sequences[kept, rival] = sequences[slot, rival]
            if scores[kept, 0] > top:
                top, leader = scores[kept, 0], kept
            leave, arc = graph.template_exit[graph.node_template[node]], graph.node_arc[node]
            for rival in range(RIVALS):
                score, sequence = scores[kept, rival] + leave, sequences[kept, rival]
                if not score > -beam:
                    break
                if graph.arc_word[arc] >= FIRST_WORD:
                    sequence = _extend(state, sequence, graph.arc_word[arc])
                if sequence < 0:
                    break
                junction = nodes + graph.arc_target[arc]
                if slots[junction] < 0:
                    slots[junction], state.members[2, junctions] = junctions, junction - nodes
                    state.scores[2, junctions], state.sequences[2, junctions] = -np.inf, -1
                    junctions += 1
                _offer(state.scores[2], state.sequences[2], slots[junction], score, sequence)
            kept += 1
        for slot in range(junctions):
            slots[nodes + state.members[2, slot]] = -1
        counters[_SIDE], counters[_ACTIVE], counters[_JUNCTIONS] = new, kept, junctions
        if kept:
            paused = graph.arc_word[graph.node_arc[members[leader]]] < FIRST_WORD
            counters[_PAUSED] = counters[_PAUSED] + 1 if paused else 0
            counters[_BEST_NODE], counters[_BEST_SEQUENCE] = members[leader], sequences[leader, 0]
    return gained


@njit(cache=True)
def _crowded_floor(scores: Floats, best: float, beam: float) -> float:
    """A score that about `_MAX_ACTIVE` nodes reach, found by bisection."""
    low, high = best - beam, best
    for _ in range(12):
        middle, above = (low + high) / 2, 0
        for score in scores:
            above += score >= middle
        low, high = (middle, high) if above > _MAX_ACTIVE else (low, middle)
    return high


@dataclass(frozen=True, slots=True)
class Hypothesis:
    """`score` is relative to the best path of any kind, so it is at most 0."""

    words: list[str]
    score: float


class Search:
    def __init__(self, graph: Graph, beam: float) -> None:
        self.graph, self._beam = graph, beam
        nodes, junctions = len(graph.tables.node_arc), len(graph.tables.final)
        capacity = min(nodes, _CAPACITY)
        self._state = _State(
            members=np.zeros((3, capacity), np.int32),
            scores=np.zeros((3, capacity, RIVALS), np.float32),
            sequences=np.zeros((3, capacity, RIVALS), np.int32),
            slots=np.full(nodes + junctions, -1, np.int32),
            previous=np.zeros(_HISTORIES, np.int32),
            word=np.zeros(_HISTORIES, np.int32),
            table=np.zeros(2 * _HISTORIES - 1, np.int32),
            counters=np.zeros(7, np.int32),
        )
        self.restart()

    def restart(self) -> None:
        state, self.best_score = self._state, 0.0
        state.table.fill(0)
        state.counters.fill(0)
        state.counters[[_JUNCTIONS, _SEQUENCES]] = 1
        state.members[2, 0], state.scores[2, 0], state.sequences[2, 0] = 0, -np.inf, 0
        state.scores[2, 0, 0] = 0

    def advance(self, scores: Floats) -> None:
        """Take frames of class log-likelihoods."""
        self.best_score += _advance(self.graph.tables, self._state, scores, self._beam)

    @property
    def leader(self) -> int:
        """Stands for the finished words on the best path; 0 for none. See `words`."""
        return int(self._state.counters[_BEST_SEQUENCE])

    @property
    def paused_frames(self) -> int:
        """For how long the best path has been a pause."""
        return int(self._state.counters[_PAUSED])

    @property
    def junction(self) -> int:
        """Where the best path pauses, or where its current word leads."""
        tables = self.graph.tables
        return int(tables.arc_target[tables.node_arc[self._state.counters[_BEST_NODE]]])

    @property
    def is_full(self) -> bool:
        return bool(self._state.counters[_SEQUENCES] == _HISTORIES)

    def words(self, sequence: int) -> list[str]:
        backwards = []
        while sequence:
            backwards.append(self.graph.words[self._state.word[sequence]])
            sequence = self._state.previous[sequence]
        return backwards[::-1]

    def complete(self) -> list[Hypothesis]:
        """The best whole sentences that end now, best first."""
        state = self._state
        ending = np.flatnonzero(
            self.graph.tables.final[state.members[2, : state.counters[_JUNCTIONS]]]
        )
        scores, sequences = state.scores[2, ending].ravel(), state.sequences[2, ending].ravel()
        best = np.argsort(-scores, kind="stable")[:RIVALS]
        return [
            Hypothesis(self.words(sequences[i]), float(scores[i]))
            for i in best
            if scores[i] > -np.inf
        ]
