import pytest

from lipwise.recognizer.engine import default_engine

ORDERS = """public <order> = <ask> {} [a | an | the] [large {size}] (latte | mocha) {drink}
    [with ([a bit of] milk) {extra}] [now | later] [please];
public <cancel> = cancel [a | the] (latte | mocha) {drink};
<ask> = can i get | i want;"""


def compiled(source):
    return default_engine().compile(source)


def meaning(source, sentence):
    (only,) = compiled(source).meanings(sentence.split())
    return only


def test_a_meaning_has_its_rule_and_no_slot_for_the_empty_tag():
    order = meaning(ORDERS, "i want a large latte")
    assert (order.intent, order.phrase) == ("order", None)
    assert order.slots == order.values == {"size": "large", "drink": "latte"}
    assert meaning(["Stop!"], "stop").intent is None


@pytest.mark.parametrize(
    ("source", "one", "other", "same"),
    [
        (ORDERS, "i want a latte", "can i get the latte please", True),
        (ORDERS, "cancel a latte", "cancel latte", True),
        (ORDERS, "i want a latte", "i want a mocha", False),
        (ORDERS, "i want a latte", "cancel a latte", False),
        (ORDERS, "i want a latte now", "i want a latte later", False),
        (ORDERS, "i want a latte now", "i want a latte", False),
        (ORDERS, "i want latte with milk", "i want latte with a bit of milk", False),
        ("public <s> = take ([a] coin) {what};", "take a coin", "take coin", False),
        ("public <s> = (a | b | c)+ done;", "b a done", "b done", False),
        ("public <s> = plan [a];", "plan a", "plan", False),
        ("public <s> = row [a | b] now;", "row a now", "row now", False),
        ("public <s> = [a] tea | i quit;", "a tea", "tea", True),
        ("public <s> = (halt | stop) {do=stop};", "halt", "stop", True),
        (["room 125", "room 126"], "room one two five", "room one twenty five", True),
        (["open the door", "open door"], "open the door", "open door", False),
    ],
)
def test_sentences_mean_the_same_only_apart_from_free_wording(source, one, other, same):
    assert (len({meaning(source, one).key, meaning(source, other).key}) == 1) == same


@pytest.mark.parametrize(
    ("source", "sentence"),
    [
        (["go", "bay 120", "bay 1 20"], "bay one twenty"),
        (["add flour now", "stop", "add flower now"], "add flower now"),
        (["night light on", "stop", "nightlight on"], "night light on"),
        ("public <a> = go;\n\npublic <b> = go | stop;", "go"),
        ("\n\npublic <a> = (to {x} | two {y}) go;", "two go"),
    ],
)
def test_what_sounds_the_same_and_means_different_things_is_told(source, sentence):
    grammar = compiled(source)
    assert len({each.key for each in grammar.meanings(sentence.split())}) == 2
    (warning,) = grammar.warnings
    assert "unsure" in warning


@pytest.mark.parametrize(
    "source",
    [["Stop", "stop!"], "public <a> = (grey | gray) {c=grey};", "public <a> = [go]+ go*;", "grid"],
)
def test_two_ways_to_one_meaning_are_no_clash(source):
    grammar = compiled(source)
    assert not any("unsure" in warning for warning in grammar.warnings)
    assert all(len(grammar.meanings(prompt.split())) == 1 for prompt in grammar.prompts(5))


@pytest.mark.parametrize(
    ("rules", "sentence", "slots"),
    [
        ("delete <f> {force=true}; <f> = [anyway]", "delete", {}),
        ("delete <f> {force=true}; <f> = [anyway]", "delete anyway", {"force": "true"}),
        ("go [now] {a=1} {b=2}", "go", {}),
        ("go (fast {speed=2} | <n> {speed=1}); <n> = <NULL>", "go", {"speed": "1"}),
        ("<x> | <x> and <c> {rest}; <x> = up | down", "up and down", {"rest": "down"}),
        ("go (<NULL> {n=1})+", "go", {"n": "1"}),
    ],
)
def test_a_tag_fills_its_slot_only_with_what_was_said(rules, sentence, slots):
    assert meaning(f"public <c> = {rules};", sentence).slots == slots


def test_free_words_are_articles_and_those_of_an_empty_tag_but_none_in_a_slot():
    assert meaning(ORDERS, "i want a latte with a bit of milk please").free == {0, 1, 2, 9}
