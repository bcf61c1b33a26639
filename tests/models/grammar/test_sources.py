import gc
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lipwise.configs.text import ConfigError, decode_text
from lipwise.models.grammar.expressions import GrammarError
from lipwise.models.grammar.phrases import BagOfWords, Entry
from lipwise.recognizer.engine import default_engine

MENU = "public <order> = add <product> {item} | finish;\n<product> = <VOID>;"


def compiled(source, **lists):
    return default_engine().compile(source, lists=lists)


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff"), min_size=1))
def test_valid_utf_8_is_utf_8(text):
    assert decode_text(text.encode(), "file") == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("phrase", ["pay £5", "\u20135", "café", "20°C"])
def test_a_file_keeps_its_phrases_in_any_usual_encoding(tmp_path, encoding, phrase):
    (tmp_path / "list.txt").write_bytes(f"{phrase}\r\n# stop\r\n".encode(encoding))
    grammar = default_engine().compile_file(tmp_path / "list.txt")
    assert {grammar.meanings(each.split())[0].phrase for each in grammar.prompts(4)} == {phrase}


def test_bytes_that_are_no_text_are_refused():
    with pytest.raises(ConfigError, match="is not text"):
        decode_text(b"PK\3\4\0\0\x81", "file")


def test_text_is_a_list_of_phrases_only_if_it_ends_a_line():
    assert compiled("digits\n").meanings(["digits"])[0].phrase == "digits"
    assert compiled("digits").meanings(["one", "two"])[0].intent == "number"
    for name in ("stop", "grammars/menu.jsgf"):
        with pytest.raises(GrammarError, match="stock grammar"):
            compiled(name)


@pytest.mark.parametrize(
    "text", ["stop", "public <a> = stop;", "intents: {A: {data: [{sentences: [stop]}]}}"]
)
def test_a_markdown_fence_is_no_part_of_the_grammar(text):
    assert set(compiled(f"```text\n{text}\n```\n").prompts(3)) == {"stop"}


def test_a_list_replaces_its_rule_and_gives_values():
    empty = compiled(MENU)
    menu = empty.with_list("product", [Entry(["diet coke", "coke light"], 17), "Water 0.5 l"])
    assert empty.prompts(1) == ["finish"]
    (coke,) = menu.meanings(["add", "coke", "light"])
    assert (coke.slots, coke.values) == ({"item": "coke light"}, {"item": 17})
    assert coke.key == menu.meanings(["add", "diet", "coke"])[0].key
    assert menu.meanings(["add", "water", "point", "five", "liters"])[0].values == {
        "item": "Water 0.5 l"
    }
    assert menu.with_list("product", ["tea"]).meanings(["add", "diet", "coke"]) == []


def test_a_replaced_list_is_freed_at_once_and_the_collector_runs_again():
    menu = compiled(MENU).with_list("product", ["tea"])
    automaton = weakref.ref(menu.automaton)
    with pytest.raises(GrammarError):
        menu.with_list("product", ["[bad]"])
    del menu
    assert automaton() is None
    assert gc.isenabled()


def test_lists_define_rules_and_keep_one_another():
    grammar = compiled("public <a> = <x> {x} to <y> {y};", x=[], y=["bob"], unused=["[bad]"])
    assert "until a list has entries: x" in grammar.warnings[0]
    assert grammar.with_list("x", ["tea"]).prompts(1) == ["tea to bob"]


def test_entries_that_sound_the_same_are_both_given():
    grammar = compiled(MENU, product=[Entry("flour", 1), Entry("flower", 2)])
    assert [each.values["item"] for each in grammar.meanings(["add", "flower"])] == [2, 1]
    assert "'add flower'" in grammar.warnings[0]


@pytest.mark.parametrize(
    ("name", "entries", "complaint"),
    [
        ("produce", ["tea"], "no list 'produce'; it has order, product"),
        ("product", ["tea", "чай"], "list 'product', entry 2: 'чай'"),
        ("product", [Entry([])], "entry 1: it has no spoken form"),
        ("product", "tea", "not one text"),
        ("product", ["tea"] * 10_001, "limit"),
    ],
)
def test_a_bad_list_names_its_place(name, entries, complaint):
    with pytest.raises(GrammarError, match=complaint):
        compiled(MENU).with_list(name, entries)


def test_a_bag_takes_its_words_in_any_order_with_other_speech_between():
    entries = ("one two", "to", "three чай", "[unk]")
    bag, whole = compiled(BagOfWords(entries)), compiled(BagOfWords(entries, whole=True))
    assert bag.meanings(["three", "[unk]", "two", "one"])
    assert whole.meanings(["one", "two", "[unk]", "one", "two"])
    assert not whole.meanings(["two", "one"])
    assert bag.meanings(["[unk]", "one"])[0].key == bag.meanings(["one"])[0].key
    assert len(bag.meanings(["two"])) == 1
    assert bag.has_filler
    assert "[unk]" not in " ".join(bag.prompts(10))
