import pytest

from lipwise.configs.grammars import read_grammar
from lipwise.models.grammar.expressions import GrammarError
from lipwise.recognizer.engine import default_engine


def compiled(rules):
    return default_engine().compile(f"#JSGF V1.0 UTF-8 en;\ngrammar com.shop.pump;\n{rules}")


@pytest.mark.parametrize(
    ("rules", "sentence", "intent", "slots"),
    [
        ("public <Door> = open <door>; <door> = gate;", "open gate", "Door", {}),
        ("public <a> = <pump.v> <com.shop.pump.V>; <v> = open;", "open open", "a", {}),
        ("public <a> = stop {a{b} now;", "stop now", "a", {"a{b": "stop"}),
        (r"public <a> = stop {x=\}\\};", "stop", "a", {"x": "}\\"}),
        ("public <a;b=(c)> = go;", "go", "a;b=(c)", {}),
        ("public<a>=/.5/go|/3e2f/up|/0e5/no;", "up", "a", {}),
        ("public <a> = /\t1\t/ caf\\u00e9 {x=\\u00e9};", "cafe", "a", {"x": "é"}),
        ("public <a> = at 1/2 speed;", "at half speed", "a", {}),
        (r'public <a> = "say \"hi\"" public import;', "say hi public import", "a", {}),
        ("public <a> = up <b> {r} | end; <b> = and <a>;", "up and end", "a", {"r": "and end"}),
        ("public <a> = <b> now; <b> = up [<b> {r}];", "up up now", "a", {"r": "up"}),
        ("public <on> = on; public <any> = <on> | off;", "on", "any", {}),
    ],
)
def test_what_the_specification_allows_compiles(rules, sentence, intent, slots):
    (meaning,) = compiled(rules).meanings(sentence.split())
    assert (meaning.intent, meaning.slots) == (intent, slots)


def test_a_weight_of_zero_removes_and_an_open_brace_is_doubted():
    assert compiled("public <a> = /1/ go | /0.0e5/ no;").meanings(["no"]) == []
    assert "line 3" in compiled("public <a> = up {x | down {y};").warnings[0]


def test_a_name_that_matches_two_rules_in_other_cases_is_refused():
    with pytest.raises(GrammarError, match="line 3: <DOOR> could be <Door> or <door>"):
        compiled("public <a> = <DOOR>; <Door> = up; <door> = down;")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "com").mkdir()
    (tmp_path / "com" / "things.gram").write_text(
        "#JSGF V1.0;\ngrammar com.things;\nimport <colours.colour>;\n"
        "public <thing> = [<colour> {colour}] <noun>;\n<noun> = door;"
    )
    (tmp_path / "colours.jsgf").write_text("grammar colours; public <colour> = red | blue;")
    (tmp_path / "broken.jsgf").write_text("grammar broken;\n\npublic <x> = (up;")
    return tmp_path


def compiled_file(folder, text):
    (folder / "main.jsgf").write_text(f"#JSGF V1.0;\ngrammar main;\n{text}")
    return default_engine().compile_file(folder / "main.jsgf")


@pytest.mark.parametrize(
    "text",
    [
        "import <com.things.*>; public <a> = open <thing>; <noun> = gate; // <broken.x>",
        "import <com.things.thing>; public <a> = open <things.thing>;",
        "public <a> = open <com.things.thing>;",
    ],
)
def test_rules_are_imported_from_files_beside_the_grammar(folder, text):
    grammar = compiled_file(folder, text)
    assert grammar.meanings(["open", "red", "door"])[0].slots == {"colour": "red"}
    assert grammar.meanings(["red", "door"]) == grammar.meanings(["open", "gate"]) == []


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("import <com.things.noun>;", "line 3: com.things has no public rule <noun>"),
        ("import <com.things.*>; public <a> = <noun>;", "line 3: <noun> is not defined"),
        ("import <broken.*>;", "line 3: in broken.jsgf, line 3: expected"),
        ("import <absent.*>;", "line 3: the grammar absent was not found"),
    ],
)
def test_a_bad_import_names_its_place(folder, text, complaint):
    with pytest.raises(GrammarError, match=complaint):
        compiled_file(folder, text)


def test_text_opens_no_file_but_a_file_s_text_carries_its_imports(folder, monkeypatch):
    monkeypatch.chdir(folder)
    text = "import <colours.*>;\npublic <a> = <colour>;\n"
    with pytest.raises(GrammarError, match="was not found"):
        default_engine().compile(text)
    (folder / "main.jsgf").write_text(text)
    assert default_engine().compile(read_grammar("main.jsgf")).meanings(["red"])
