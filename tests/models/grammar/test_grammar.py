import itertools
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lipwise.configs.grammars import stock_grammars
from lipwise.models.grammar import unfolding
from lipwise.models.grammar.automaton import Automaton
from lipwise.models.grammar.expressions import MAX_PHRASES, GrammarError
from lipwise.models.grammar.g2p import sound_out, sound_out_all
from lipwise.models.grammar.jsgf import looks_like_jsgf, parse_jsgf
from lipwise.models.grammar.lexicon import pronunciations
from lipwise.models.grammar.phrases import phrase_grammar
from lipwise.models.grammar.pronunciations import parse_pronunciations
from lipwise.recognizer.engine import default_engine


def automaton(rules):
    return Automaton(parse_jsgf(f"#JSGF V1.0;\ngrammar test;\n{rules}"))


def allows(network, sentence):
    junction = 0
    for word in sentence:
        junction = network.exits[junction].get(word)
        if junction is None:
            return False
    return network.final[junction]


# Each expression is a pair: its JSGF, and the same language as a regular expression.
expressions = st.recursive(
    st.sampled_from("abc").map(lambda word: (word, word)),
    lambda inner: st.one_of(
        st.tuples(inner, inner).map(lambda p: (f"{p[0][0]} {p[1][0]}", p[0][1] + p[1][1])),
        st.tuples(inner, inner).map(
            lambda p: (f"({p[0][0]} | {p[1][0]})", f"({p[0][1]}|{p[1][1]})")
        ),
        inner.map(lambda e: (f"[{e[0]}]", f"({e[1]})?")),
        inner.map(lambda e: (f"({e[0]})+", f"({e[1]})+")),
        inner.map(lambda e: (f"({e[0]})*", f"({e[1]})*")),
        inner.map(lambda e: (f"({e[0]}) {{tag}}", f"({e[1]})")),
    ),
    max_leaves=6,
)


@given(expressions)
def test_a_grammar_allows_what_its_regular_expression_matches(expression):
    network = automaton(f"public <s> = {expression[0]};").network()
    for length in range(1, 5):
        for sentence in itertools.product("abc", repeat=length):
            assert allows(network, sentence) == bool(re.fullmatch(expression[1], "".join(sentence)))


@settings(max_examples=500)
@given(
    st.lists(
        st.sampled_from(
            [*'<>=;|()[]{}*+/"\n\\', "<a>", "<b>", "public ", " go ", "7", "é", "/*", "1st", "."]
        ),
        max_size=14,
    )
)
def test_any_text_compiles_or_is_refused_with_a_grammar_error(pieces):
    try:
        network = default_engine().compile("public <a> = " + "".join(pieces) + ";").graph.network
    except GrammarError:
        return
    assert any(network.final)


@given(st.text(max_size=30))
def test_any_phrase_has_pronunciations_or_is_refused(text):
    try:
        graph = default_engine().compile([text]).graph
    except GrammarError:
        return
    assert all(all(pronunciations(word)) for word in graph.words[2:])


@pytest.mark.parametrize(
    ("rules", "line", "complaint"),
    [
        ("public <a> = go\n<b> = stop;", 3, "';' at the end of <a>"),
        ("public <a> = go;\n<b> = (up | down;", 4, "to close the"),
        ("public <a> = go\n  <nowhere>;", 4, "<nowhere> is not defined"),
        ("public <a> = go;\n<a> = stop;", 4, "defined twice"),
        ("public <a> = go |\n| stop;", 4, "expected a word"),
        ("public <a> = go {open;", 3, "never closed"),
        ("public <a> = <a> go | go;", 3, "only as its last item"),
        ("import <other.*>;", 3, "was not found"),
        ("\n\npublic <a> = стоп;", 5, "Latin alphabet"),
        ("public <a> = " + "(" * 60 + "go" + ")" * 60 + ";", 3, "nested deeper"),
    ],
)
def test_a_mistake_names_its_line(rules, line, complaint):
    with pytest.raises(GrammarError, match=re.escape(complaint)) as refusal:
        automaton(rules).network()
    assert refusal.value.line == line


def test_comments_weights_quotes_case_and_right_recursion():
    network = automaton(
        '/* a\nnote */ PUBLIC <A> = /3/ "New York" <test.rest> | /0/ never; // more\r\n'
        "<rest> = now <REST> | <NULL> | <VOID> gone;"
    ).network()
    assert allows(network, ["new", "york", "now", "now"])
    assert not allows(network, ["never"])
    assert not allows(network, ["new", "york", "gone"])


@pytest.mark.parametrize(
    ("sentence", "slots"),
    [
        ("start the coolant pump", {"action": "start", "machine": "coolant pump"}),
        (
            "set spindle speed to forty percent",
            {"action": "speed", "machine": "spindle", "percent": "40"},
        ),
        ("please open bay three", {"action": "open", "bay": "3"}),
        ("jog x back", {"action": "jog", "axis": "x", "direction": "back"}),
    ],
)
def test_tags_come_back_as_slots(sentence, slots):
    assert default_engine().compile("machine").automaton.meaning(sentence.split()).slots == slots


def test_a_repeated_slot_joins_and_an_unspoken_one_is_absent():
    rules = automaton("public <a> = dial (one {n=1} | two {n=2})+ [now] {when=now};")
    assert rules.meaning(["dial", "two", "one"]).slots == {"n": "2 1"}


def test_a_phrase_allows_each_reading_and_keeps_its_spelling():
    phrases = Automaton(phrase_grammar(["", "Room 125!", "stop"]))
    for said in ("one hundred and twenty five", "one two five", "one twenty five"):
        assert allows(phrases.network(), ["room", *said.split()])
        assert phrases.meaning(["room", *said.split()]).phrase == "Room 125!"


def test_unlisted_words_are_sounded_out_or_spelled():
    assert pronunciations("lipwise") == [("L", "IH", "P", "W", "AY", "Z")]
    assert pronunciations("plx") == [("P", "IY", "EH", "L", "EH", "K", "S")]
    assert ("F", "AO") in pronunciations("four")


@given(st.sets(st.text("aeioubcdlmnrst'", min_size=1, max_size=12), max_size=5))
def test_a_word_sounds_the_same_whichever_others_are_sounded_out_with_it(words):
    assert sound_out_all(words) == {word: sound_out(word) for word in words}


def test_pronunciations_can_be_overridden():
    engine = default_engine()
    own = engine.compile(["nginx"], engine.settings.changed(pronunciations={"NGINX": "eh1 n"}))
    assert len(own.hmm_of("nginx").classes) == 4
    with pytest.raises(GrammarError, match="'go' needs"):
        parse_pronunciations({"go": "G QQ"})


def test_grammars_past_a_limit_are_refused(monkeypatch):
    monkeypatch.setattr(unfolding, "_MAX_STEPS", 50_000)
    doubling = "".join(f"<r{n}> = <r{n + 1}> <r{n + 1}>;" for n in range(40))
    with pytest.raises(GrammarError, match="limit"):
        automaton(f"public {doubling} <r40> = go;")
    with pytest.raises(GrammarError, match="limit"):
        automaton("public <a> = (a | b)* a" + " (a | b)" * 25 + ";").network()
    with pytest.raises(GrammarError, match="limit"):
        phrase_grammar(["go"] * (MAX_PHRASES + 1))


def test_stock_grammars_compile_and_give_prompts_from_themselves():
    assert set(stock_grammars()) == {"commands", "digits", "grid", "machine"}
    for name, text in stock_grammars().items():
        compiled = default_engine().compile(name)
        prompts = compiled.prompts(10)
        assert looks_like_jsgf(text)
        assert len(prompts) == 10
        assert all(allows(compiled.graph.network, prompt.split()) for prompt in prompts)


@pytest.mark.parametrize(
    ("rule", "sentence", "repeats"),
    [
        ("(up | down)+", "up down up", 2),
        ("code <digits:1..4>", "code one two three", 2),
        ("(up | down) [now] (left | right)", "up now left", 0),
    ],
)
def test_a_string_chooses_from_the_same_words_again(rule, sentence, repeats):
    network = automaton(f"public <a> = {rule};").network()
    assert network.repeated_choices(sentence.split()) == repeats
