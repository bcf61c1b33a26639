import pytest
from hypothesis import given
from hypothesis import strategies as st

from lipwise.models.grammar.automaton import Automaton
from lipwise.models.grammar.expressions import GrammarError
from lipwise.models.grammar.phrases import phrase_grammar
from lipwise.models.grammar.text_normalisation import spoken_words

# The usual reading comes first.
READINGS = {
    "Bay 12, open!": "bay twelve open|bay one two open",
    "Don\u2019t heat to -5°": "don't heat to minus five degrees",
    "café #3 & co": "cafe number three and co",
    "the 2nd is 1,200.5%": "the second is one thousand two hundred point five percent",
    "row B-07": "row b zero seven|row b oh seven",
    "\u20135": "minus five|negative five",
    "<5": "less than five|under five",
    "≥ 5": "at least five",
    "5\u201310": "five ten|five to ten",
    "2x4": "two by four",
    "pay £5": "pay five pounds",
    "-$1": "minus one dollars|minus one dollar",
    "$5.50": "five dollars fifty|five dollars and fifty cents|five fifty",
    "€0.05": "five cents",
    "7:00": "seven o'clock|seven|seven hundred hours|seven zero zero",
    "7:05": "seven oh five|five past seven",
    "7.45 p.m.": "seven forty five pm|quarter to eight in the evening",
    "7am": "seven am|seven o'clock in the morning",
    "19:30": "nineteen thirty|seven thirty pm|half past seven in the evening",
    "12:00": "twelve o'clock|noon",
    "16:9": "sixteen nine|sixteen by nine",
    "1/2 speed": "one half speed|half speed|a half speed|one over two speed",
    "1/2 hour": "one half hour|half an hour",
    "1½ cups": "one and one half cups|one and a half cups",
    "3/4": "three quarters|three fourths",
    "24/7": "twenty four seven",
    "1205": "one thousand two hundred five|twelve oh five|one two oh five|twelve hundred five",
    "1900": "one thousand nine hundred|nineteen hundred",
    "2024": "two thousand twenty four|twenty twenty four",
    "101": "one hundred one|a hundred and one|one oh one",
    "the 1980s": "the nineteen eighties",
    "May 5": "may five|may the fifth",
    "0.25": "zero point two five|point two five|oh point twenty five",
    "v1.2.3": "v one point two point three",
    "5kg": "five kilograms|five kilos|five kg",
    "1 min": "one minutes|one minute",
    "5 m": "five m|five meters|five minutes",
    "21°C": "twenty one degrees celsius|twenty one degrees",
    "30 km/h": "thirty kilometers per hour",
    "10 m²": "ten square meters",
    "10²": "ten squared",
    "No. 5": "number five",
    "max. qty": "max quantity|maximum quantity",
    "tea w/o milk": "tea without milk",
    "C#": "c sharp",
    "Acme™ LED": "acme led|acme l e d",
}


@pytest.mark.parametrize(("written", "ways"), READINGS.items())
def test_text_is_read_as_people_say_it(written, ways):
    phrases = Automaton(phrase_grammar([written]))
    assert spoken_words(written) == ways.split("|")[0].split()
    for way in ways.split("|"):
        assert phrases.meaning(way.split()).phrase == written, way


@pytest.mark.parametrize(
    "phrases",
    [
        ["5", "\u20135", "<5", ">5", "5%", "$5", "£5", ".5", "5²", "5 kg", "5th", "±5"],
        ["1/2", "12", "1.2", "1½", "11/2", "1.23", "1.2.3"],
        ["7:15", "7:50", "7:00", "19:00", "7 am"],
    ],
)
def test_signs_keep_phrases_apart(phrases):
    automaton = Automaton(phrase_grammar(phrases))
    for phrase in phrases:
        assert [each.phrase for each in automaton.meanings(spoken_words(phrase))] == [phrase]


@pytest.mark.parametrize(
    "phrase",
    [
        "turn (on|off) the light",
        "open [the] door",
        "light in {area}",
        "call <name>",
        "play $song",
        "pick 0..999",
        "stop  # halts the belt",
        "pay ₩5",
        "10⁴",
        "stop</b>",
        "\x1b[32mstop",
    ],
)
def test_what_has_no_reading_is_refused_at_its_line(phrase):
    with pytest.raises(GrammarError) as refusal:
        phrase_grammar(["# a comment", "", phrase])
    assert refusal.value.line == 3


@pytest.mark.parametrize(
    ("copied", "plain"),
    [("salt &amp; pepper&nbsp;", "salt & pepper"), ("**pick 5**", "pick 5"), ("91㎡", "91 m²")],
)
def test_copied_text_reads_as_the_plain_text_does(copied, plain):
    assert spoken_words(copied) == spoken_words(plain)


def test_the_numbers_of_a_numbered_list_are_not_taken_for_words():
    with pytest.raises(GrammarError, match="line 2: the lines are numbered"):
        phrase_grammar(["", "1. call a taxi", "2. stop"])
    assert phrase_grammar(["1.", "2."]).root


def test_a_line_that_is_left_out_or_merged_is_told():
    grammar = phrase_grammar(["Stop", "👍", "stop!", ",,", "Stop"])
    assert [warning[:6] for warning in grammar.warnings] == ["line 2", "line 3"]


@given(st.text("0123456789 .,:/-$%<amps'x", max_size=12))
def test_the_usual_reading_of_any_figures_leads_back_to_them(text):
    try:
        automaton = Automaton(phrase_grammar([text]))
    except GrammarError:
        return
    assert automaton.meaning(spoken_words(text)).phrase == text.strip()
