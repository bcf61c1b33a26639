"""One stream's grammars: the one in force, those that it has defined by name, and their lists."""

from dataclasses import dataclass, replace

from lipwise.configs.settings import RecognizerSettings
from lipwise.models.grammar.phrases import Entry, list_entries
from lipwise.recognizer.engine import CompiledGrammar, Engine
from lipwise.service import messages
from lipwise.service.messages import (
    DefineGrammar,
    GrammarChoice,
    GrammarOptions,
    ListEntry,
    ServiceError,
    SetGrammar,
    SetList,
    UseGrammar,
)

Change = SetGrammar | DefineGrammar | UseGrammar | SetList
type _Lists = dict[str, list[Entry | str]]

_MOST_NAMES, _MOST_NODES, _MOST_LIST_CHARACTERS = 100, 1_500_000, 10_000_000


@dataclass(frozen=True)
class Grammar:
    compiled: CompiledGrammar
    settings: RecognizerSettings
    name: str | None = None


class Grammars:
    """A change that fails leaves everything as it was."""

    def __init__(self, engine: Engine, settings: RecognizerSettings, first: GrammarOptions) -> None:
        self._engine, self._settings = engine, settings
        self._defined: dict[str, Grammar] = {}
        self._lists = _limited({name: _entries(each) for name, each in (first.lists or {}).items()})
        self.current = Grammar(self._compile(first), settings)

    def change(self, command: Change) -> messages.Notice:
        match command:
            case SetGrammar():
                self.current = Grammar(self._compile(command), self._settings)
            case UseGrammar(name=name):
                if name not in self._defined:
                    raise ServiceError("bad_grammar", f"no grammar has been defined as {name!r}")
                self.current = self._defined[name]
            case DefineGrammar(name=name):
                own = command.model_dump(exclude={"type", "name", *GrammarChoice.model_fields})
                grammar = Grammar(self._compile(command), self._settings.changed(**own), name)
                self._keep(self._defined | {name: grammar}, self.current)
                return messages.GrammarDefined(name, grammar.compiled.warnings)
            case SetList(name=name):
                return messages.ListSet(name, self._set_list(name, _entries(command.entries)))
        return messages.GrammarSet(self.current.compiled.warnings)

    def _compile(self, choice: GrammarChoice) -> CompiledGrammar:
        return self._engine.compile(choice.source(), self._settings, self._lists)

    def _set_list(self, name: str, entries: list[Entry | str]) -> list[str]:
        """Gives the warnings of the grammars that use the list."""
        lists = _limited(self._lists | {name: entries})
        users = {
            g.name: g for g in (*self._defined.values(), self.current) if name in g.compiled.lists
        }
        if not users:
            # A bad entry is refused now, or it would spoil a grammar that comes later.
            list_entries(name, entries)
        changed = {
            key: replace(user, compiled=user.compiled.with_list(name, entries))
            for key, user in users.items()
        }
        defined = {key: changed.get(key, grammar) for key, grammar in self._defined.items()}
        self._keep(defined, changed.get(self.current.name, self.current))
        self._lists = lists
        warnings = (warning for user in changed.values() for warning in user.compiled.warnings)
        return list(dict.fromkeys(warnings)) if users else [f"no grammar uses {name!r} yet"]

    def _keep(self, defined: dict[str, Grammar], current: Grammar) -> None:
        nodes = sum(len(kept.compiled.graph.tables.node_arc) for kept in defined.values())
        if len(defined) > _MOST_NAMES or (len(defined) > 1 and nodes > _MOST_NODES):
            raise ServiceError(
                "bad_grammar",
                f"a stream may keep {_MOST_NAMES} grammars, with {_MOST_NODES:,} states in all; "
                "use a name that is no longer needed",
            )
        self._defined = defined
        self.current = current if current.name is None else defined[current.name]


def _entries(given: list[str | ListEntry]) -> list[Entry | str]:
    return [entry if isinstance(entry, str) else Entry(**vars(entry)) for entry in given]


def _limited(lists: _Lists) -> _Lists:
    if len(lists) > _MOST_NAMES or len(repr(lists)) > _MOST_LIST_CHARACTERS:
        raise ServiceError(
            "bad_grammar",
            f"a stream may keep {_MOST_NAMES} lists, with {_MOST_LIST_CHARACTERS:,} characters",
        )
    return lists
