"""Find the command that follows a hesitation, a false start or a repeat of itself.

Whatever precedes it must be heard as one of those and as nothing else, so that "don't stop" and
"unlock" keep their first syllable.
"""

from dataclasses import replace
from functools import cached_property
from itertools import islice
from string import ascii_lowercase

import numpy as np

from lipwise.models.bundle import Bundle
from lipwise.models.decoding.alignment import Alignment, align
from lipwise.models.decoding.graph import build_graph
from lipwise.models.decoding.search import Search
from lipwise.models.decoding.units import WordHmm, chains
from lipwise.models.grammar.automaton import WordNetwork
from lipwise.models.grammar.phones import PHONE_STATES
from lipwise.models.stored import Floats
from lipwise.recognizer.compiler import CompiledGrammar

# Marks on the words of a lead-in. No word of a grammar holds them.
_HESITATION, _AGAIN, _BROKEN = "(uh)", "(again)", "(broken)"
_OTHER, _UNLIKELY = "(other)", "(unlikely)"
# A hesitation aims at no vowel, so its sound differs by accent and wanders among the open ones.
_OPEN_VOWELS = [
    *(state for vowel in ("AH", "ER", "EH", "AE", "AA", "AO") for state in PHONE_STATES[vowel]),
    *(PHONE_STATES[diphthong][0] for diphthong in ("AY", "AW")),
]
NEGATIONS = ("don't", "not", "no", "never", "can't", "won't")
# These negate, or widen, only what follows them.
_NEGATING_LEADS = ("do", "un", "non", "cancel", "all")
_DIGITS = ("zero", "oh", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
DIGITS_AND_LETTERS = {*_DIGITS, *ascii_lowercase}
_MOST_OTHER_WORDS = 40
# Only what fits well is passed over, so a narrow beam will do.
_BEAM = 30.0
# A longer lead-in is talk, and not worth a search.
_MOST_REPEATS, _LONGEST_HESITATION = 4, 75
# People hesitate before a command more often than they say another command's word there.
_UNLIKELY_COST = 10.0
# A hesitation is followed by a pause or else drawn out, which the "un" of "unlock" is not.
_LEAST_PAUSE, _DRAWN_OUT = 3, 15
# Anything shorter could be a slurred "don't".
_SHORTEST_HESITATION, _LEAST_VOWEL = 10, 4
_KEPT_PAUSE = 20


class Disfluencies:
    def __init__(self, grammar: CompiledGrammar, bundle: Bundle) -> None:
        self._grammar, self._bundle, self._tuning = grammar, bundle, bundle.tuning.disfluency

    @cached_property
    def _search_for_ending(self) -> Search:
        """The grammar, with the last class of the scores in place of its opening pause."""
        graph = self._grammar.graph
        classes = graph.tables.template_class.copy()
        classes[0] = self._filler
        tables = graph.tables._replace(template_class=classes)
        return Search(replace(graph, tables=tables), _BEAM)

    @property
    def _filler(self) -> int:
        """Its class. In a lead-in, that of any open vowel takes its place."""
        return len(self._bundle.units.class_states(1))

    def lead_in(self, scores: Floats) -> int:
        """How many frames of disfluency lead to a whole sentence; 0 if that is not what these are.

        `scores` has the filler's class too.
        """
        if self._bundle.units.kind != "phones" or self._grammar.has_filler:
            return 0
        search = self._search_for_ending
        search.restart()
        search.advance(scores)
        if not (endings := search.complete()) or endings[0].score < 0:
            return 0
        words = endings[0].words
        aligned = align(words, scores, self._grammar.hmm_of, self._filler)
        assert aligned is not None
        start, deficits = aligned.spans[0][0], aligned.deficits(scores)
        usual = float(deficits[start : aligned.spans[-1][1]].mean())
        scores = np.ascontiguousarray(scores[:, :-1])
        # The frames begin with a pause of any length.
        lead_frames = start - int((scores.argmax(axis=1) > 0).argmax())
        longest = _MOST_REPEATS * (aligned.spans[-1][1] - start) + _LONGEST_HESITATION
        if not 0 < lead_frames <= longest or usual > self._tuning.worst_command:
            return 0
        before = np.column_stack([scores[:start], scores[:start, _OPEN_VOWELS].max(axis=1)])
        said = self._heard_before(words, before)
        if not said or not self._is_allowed(said, words):
            return 0
        lead = align(said, before, self._hmm)
        if lead is None or not self._fits(said, lead, before, usual):
            return 0
        # The second pass is less sure of a word that it hears with no pause before it.
        return max(lead.spans[-1][1], start - _KEPT_PAUSE)

    def _heard_before(self, words: list[str], scores: Floats) -> list[str]:
        """The best of: hesitations, beginnings of `words`, and words that they are taken for."""
        openers = islice(self._grammar.graph.network.exits[0], _MOST_OTHER_WORDS)
        # A digit that is missed before another changes the command, and so does a negation.
        digits = _DIGITS if words[0] in DIGITS_AND_LETTERS else ()
        weighty = (*NEGATIONS, *_NEGATING_LEADS, *digits)
        others = dict.fromkeys((*_DIGITS, *openers), _UNLIKELY) | dict.fromkeys(weighty, _OTHER)
        anywhere = {mark + word: 0 for word, mark in others.items() if word != words[0]}
        anywhere |= {_HESITATION: 0, _AGAIN + words[0]: 1}
        exits = [
            anywhere | {_BROKEN + word: 0} | ({word: at + 1} if at else {})
            for at, word in enumerate(words)
        ]
        network = WordNetwork([*exits, anywhere], [True] * (len(words) + 1))
        search = Search(build_graph(network, self._hmm, self._bundle.word_penalty), _BEAM)
        search.advance(scores)
        return next((one.words for one in search.complete()), [])

    def _hmm(self, marked: str) -> WordHmm:
        if marked == _HESITATION:
            vowel, hum = [self._filler] * _LEAST_VOWEL, list(PHONE_STATES["M"])
            return chains(vowel * 2, vowel + hum, hum, [*PHONE_STATES["HH"], *hum])
        hmm = self._grammar.hmm_of(marked.rpartition(")")[2])
        if marked.startswith(_UNLIKELY):
            return hmm._replace(entries=[(node, -_UNLIKELY_COST) for node, _ in hmm.entries])
        if not marked.startswith(_BROKEN):
            return hmm
        # It may stop after any phone but the last.
        ends = {node for node, _ in hmm.exits}
        stops = [(node, 0.0) for node in range(1, len(hmm.classes), 2) if node not in ends]
        return hmm._replace(exits=stops)

    def _is_allowed(self, said: list[str], words: list[str]) -> bool:
        if any(marked.startswith((_OTHER, _UNLIKELY)) for marked in said):
            return False
        repeated = [marked.rpartition(")")[2] for marked in said if marked != _HESITATION]
        if not repeated:
            return True
        # In a string of digits or letters, a repeat may as well be a part of the string.
        following = words[words.index(repeated[-1]) + 1 :][:1]
        in_a_string = repeated[-1] in DIGITS_AND_LETTERS and DIGITS_AND_LETTERS.intersection(
            [words[0], *following]
        )
        return not in_a_string and not self._grammar.automaton.meanings(repeated + words)

    def _fits(self, said: list[str], lead: Alignment, scores: Floats, usual: float) -> bool:
        deficits, (first, last) = lead.deficits(scores), lead.spans[-1]
        stands_apart = len(scores) - last >= _LEAST_PAUSE or last - first >= _DRAWN_OUT
        stands_apart &= max(end - start for start, end in lead.spans) >= _SHORTEST_HESITATION
        # One word that is none of these may be taken for two brief ones.
        if all(word.startswith((_HESITATION, _BROKEN)) for word in said) and not stands_apart:
            return False
        worst = max(float(deficits[start:end].mean()) for start, end in lead.spans)
        unexplained = deficits[lead.classes == 0].sum()
        return worst < usual + self._tuning.worst_word and unexplained < self._tuning.unexplained
