"""Compile grammars for a model, and keep the recent ones."""

import gc
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, islice

from lipwise.configs.grammars import stock_grammars
from lipwise.configs.settings import RecognizerSettings
from lipwise.models.bundle import Bundle
from lipwise.models.decoding.graph import Graph, build_graph
from lipwise.models.decoding.units import WordHmm, chains
from lipwise.models.grammar.automaton import Automaton
from lipwise.models.grammar.expressions import IMPOSSIBLE, OTHER_SPEECH, GrammarError
from lipwise.models.grammar.homophones import Homophones
from lipwise.models.grammar.lexicon import Pronunciation, look_up, rhotic_pronunciations
from lipwise.models.grammar.meaning import Meaning
from lipwise.models.grammar.phrases import Entry, Lists
from lipwise.models.grammar.pronunciations import parse_pronunciations, weak_forms
from lipwise.models.grammar.sources import Source, parse_grammar
from lipwise.models.grammar.text_normalisation import spoken_words

_CACHED_GRAMMARS, _CACHED_NODES = 32, 1_500_000
_MOST_WARNINGS, _LONGEST_WARNING = 20, 300
# Other speech lasts as long as a short word at least, and a pause must explain silence better.
_FILLER_STATES, _FILLER_ENTRY, _FILLER_DRAG = 8, 10.0, 0.1


@dataclass(frozen=True)
class CompiledGrammar:
    """Immutable, so streams share it.

    With `has_filler`, the graph uses the class after the model's own, which stands for any speech.
    With a wake phrase, that is `opening_class`. `pronunciations` are the user's own, and `lists`
    the names that `with_list` takes.
    """

    automaton: Automaton
    graph: Graph
    hmm_of: Callable[[str], WordHmm]
    wake: list[str]
    opening_class: int
    has_filler: bool
    pronunciations: Mapping[str, list[Pronunciation]]
    pronounce: Callable[[str], list[Pronunciation]]
    warnings: list[str]
    lists: frozenset[str]
    homophones: Homophones
    _recompile: Callable[[Lists], CompiledGrammar]

    def meanings(self, words: Sequence[str]) -> list[Meaning]:
        """Every different meaning of a sentence, given without the wake phrase, and of those that
        sound just like it. With more than one, no listener can know which was meant.
        """
        return self.homophones.meanings(words)

    def prompts(self, count: int) -> list[str]:
        """Sentences of this grammar for a user to read out, without the wake phrase."""
        sentences = self.graph.network.sample(count, avoid=OTHER_SPEECH)
        return [" ".join(sentence.split()[len(self.wake) :]) for sentence in sentences]

    def with_list(self, name: str, entries: Sequence[Entry | str]) -> CompiledGrammar:
        """This grammar, with `entries` in place of its rule or list `name`."""
        if name not in self.lists:
            known = ", ".join(sorted(self.lists)[:_MOST_WARNINGS]) or "none"
            raise GrammarError(f"the grammar has no list '{name:.40}'; it has {known}")
        return self._recompile({name: entries[:]})


@contextmanager
def _uncollected() -> Iterator[None]:
    """Compiling makes so many objects that the collector would go through the whole process's
    again and again, which takes longer than compiling does. Next to none of them is garbage.
    """
    if was_collecting := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            # Left to itself, the collector would now and then go on to the older objects.
            gc.collect(0)
            gc.enable()


class Compiler:
    """Thread-safe."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._filler = len(bundle.units.class_states(len(bundle.streams)))
        self._compiled: OrderedDict[object, CompiledGrammar] = OrderedDict()
        self._lock = threading.Lock()

    def compile(
        self, source: Source, settings: RecognizerSettings, lists: Lists | None = None
    ) -> CompiledGrammar:
        frozen = (
            tuple(source)
            if isinstance(source, Sequence) and not isinstance(source, str)
            else source
        )
        # Copied, because the caller may change its lists before `with_list` needs them again.
        lists = {name: entries[:] for name, entries in (lists or {}).items()}
        key = (frozen, settings.wake, repr(settings.pronunciations), repr(lists))
        with self._lock:
            if key in self._compiled:
                self._compiled.move_to_end(key)
                return self._compiled[key]
        compiled = self._compile(frozen, settings, lists)
        with self._lock:
            self._compiled[key] = compiled
            while (
                len(self._compiled) > _CACHED_GRAMMARS
                or sum(len(kept.graph.tables.node_arc) for kept in self._compiled.values())
                > _CACHED_NODES
            ):
                self._compiled.popitem(last=False)
        return compiled

    @_uncollected()
    def _compile(
        self, source: Source, settings: RecognizerSettings, lists: Lists
    ) -> CompiledGrammar:
        grammar = parse_grammar(_stock(source), lists)
        try:
            wake = spoken_words(settings.wake or "")
        except ValueError as error:
            raise GrammarError(f"wake phrase: {error}") from error
        own = parse_pronunciations(settings.pronunciations)
        automaton, warnings = Automaton(grammar), list(grammar.warnings)
        network = automaton.network()
        if not any(network.final):
            empty = sorted(name for name in grammar.lists if grammar.rules[name] is IMPOSSIBLE)
            if not empty:
                raise GrammarError("the grammar allows no sentence with a word in it")
            warnings.insert(0, f"nothing can be said until a list has entries: {', '.join(empty)}")
        overrides = own if "a" in wake else weak_forms(network) | own
        look_up(set(chain(*network.exits)) - {OTHER_SPEECH})
        hmm_of = lru_cache(256)(partial(self._hmm, overrides))
        opening = self._filler if wake else 0
        graph = build_graph(
            network.after(wake) if wake else network, hmm_of, self._bundle.word_penalty, opening
        )
        pronounce = partial(_pronounce, overrides)
        homophones = Homophones(automaton, pronounce)
        return CompiledGrammar(
            automaton,
            graph,
            hmm_of,
            wake,
            opening,
            has_filler=bool(wake) or OTHER_SPEECH in graph.words,
            pronunciations=own,
            pronounce=pronounce,
            warnings=_abridged(
                list(islice(chain(warnings, homophones.warnings()), _MOST_WARNINGS + 1))
            ),
            lists=grammar.lists,
            homophones=homophones,
            _recompile=lambda changed: self._compile(source, settings, {**lists, **changed}),
        )

    def _hmm(self, own: Mapping[str, list[Pronunciation]], word: str) -> WordHmm:
        if word == OTHER_SPEECH:
            hmm = chains([self._filler] * _FILLER_STATES)
            moves = [(source, to, -_FILLER_DRAG) for source, to, _ in hmm.moves]
            return hmm._replace(moves=moves, entries=[(0, -_FILLER_ENTRY)])
        return self._bundle.units.hmm(word, own)


def _pronounce(own: Mapping[str, list[Pronunciation]], word: str) -> list[Pronunciation]:
    return [()] if word == OTHER_SPEECH else own.get(word) or rhotic_pronunciations(word)


def _stock(source: Source) -> Source:
    """A lone word with no line end names a stock grammar."""
    if not isinstance(source, str) or not source.strip(" ").isalpha():
        return source
    stock = stock_grammars()
    if source.strip().lower() not in stock:
        raise GrammarError(f"no stock grammar has that name; there are {', '.join(stock)}")
    return stock[source.strip().lower()]


def _abridged(warnings: list[str]) -> list[str]:
    more = ["there are more warnings than these"] * (len(warnings) > _MOST_WARNINGS)
    return [warning[:_LONGEST_WARNING] for warning in warnings[:_MOST_WARNINGS]] + more
