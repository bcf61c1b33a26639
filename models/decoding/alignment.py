"""Forced alignment: which frames belong to which word and class of a known sentence."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numba import njit

from lipwise.models.decoding.graph import FIRST_WORD, Tables, build_graph, entry_run
from lipwise.models.decoding.units import WordHmm
from lipwise.models.grammar.automaton import WordNetwork
from lipwise.models.stored import Floats, Indices


@dataclass(frozen=True)
class Alignment:
    """The class of each frame, and the first and one-past-last frame of each word."""

    classes: Indices
    spans: list[tuple[int, int]]

    def along(self, scores: Floats) -> Floats:
        """The score of each frame's class."""
        return scores[np.arange(len(scores)), self.classes]

    def deficits(self, scores: Floats) -> Floats:
        """How far each frame's class is behind the best one."""
        behind: Floats = scores.max(axis=1) - self.along(scores)
        return behind

    def fit(self, scores: Floats) -> float:
        return float(self.along(scores).sum())

    def within(self, frames: slice) -> Alignment:
        """Counted from the start of `frames`, which must hold all the words."""
        moved = [(start - frames.start, stop - frames.start) for start, stop in self.spans]
        return Alignment(self.classes[frames], moved)


@njit(cache=True, nogil=True)
def _best_path(graph: Tables, frames: Floats, path: Indices) -> bool:
    """Exact Viterbi. Fills `path` with nodes, if any path reaches the last junction."""
    nodes, junctions = len(graph.node_arc), len(graph.final)
    came_from = np.empty((len(frames), nodes), np.int32)
    scores, waiting = np.full(nodes, -np.inf), np.full(junctions, -np.inf)
    last_node = np.zeros(junctions, np.int32)
    waiting[0] = 0
    for frame in range(len(frames)):
        moved = np.full(nodes, -np.inf)
        for node in range(nodes):
            template = graph.node_template[node]
            for move in range(graph.move_first[template], graph.move_first[template + 1]):
                to, score = node + graph.move_offset[move], scores[node] + graph.move_score[move]
                if score > moved[to]:
                    moved[to], came_from[frame, to] = score, node
        for junction in range(junctions):
            for arc in range(graph.arc_first[junction], graph.arc_first[junction + 1]):
                run = entry_run(graph, arc)
                for move in range(graph.move_first[run], graph.move_first[run + 1]):
                    to = graph.arc_node[arc] + graph.move_offset[move]
                    score = waiting[junction] + graph.move_score[move]
                    if score > moved[to]:
                        moved[to], came_from[frame, to] = score, last_node[junction]
        waiting.fill(-np.inf)
        for node in range(nodes):
            template, to = graph.node_template[node], graph.arc_target[graph.node_arc[node]]
            scores[node] = moved[node] + frames[frame, graph.template_class[template]]
            if scores[node] + graph.template_exit[template] > waiting[to]:
                waiting[to], last_node[to] = scores[node] + graph.template_exit[template], node
    if waiting[-1] == -np.inf:
        return False
    node = last_node[-1]
    for frame in range(len(frames) - 1, -1, -1):
        path[frame], node = node, came_from[frame, node]
    return True


def align(
    words: list[str], scores: Floats, hmm_of: Callable[[str], WordHmm], opening_class: int = 0
) -> Alignment | None:
    """Align `words` with frames of class log-likelihoods; None if the frames are too few."""
    tables = build_graph(WordNetwork.sentence(words), hmm_of, 0.0, opening_class).tables
    path = np.empty(len(scores), np.int32)
    if not _best_path(tables, np.ascontiguousarray(scores), path):
        return None
    arcs, word_arcs = tables.node_arc[path], np.flatnonzero(tables.arc_word >= FIRST_WORD)
    starts, ends = np.searchsorted(arcs, word_arcs), np.searchsorted(arcs, word_arcs, "right")
    classes = tables.template_class[tables.node_template[path]]
    return Alignment(classes, list(zip(starts.tolist(), ends.tolist(), strict=True)))
