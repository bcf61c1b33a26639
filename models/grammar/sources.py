"""The one reader of grammar text, for every interface."""

import re
from collections.abc import Sequence

from lipwise.models.grammar.expressions import Grammar, GrammarError, check_size
from lipwise.models.grammar.jsgf import looks_like_jsgf, parse_jsgf
from lipwise.models.grammar.phrases import BagOfWords, Lists, bag_grammar, phrase_grammar

type Source = str | Sequence[str] | BagOfWords

_TEMPLATES = re.compile(
    r"""(?m)^[\ufeff \t-]*["']?(intents|sentences|expansion_rules)["']?[ \t]*:"""
    r"""|\A\W{0,80}\{(?s:.*?)["']?intents["']?\s*:"""
)
# As around a grammar that was copied from Markdown. Lines keep their numbers.
_FENCE = re.compile(r"(?m)^```\w*[ \t]*$")


def parse_grammar(source: Source, lists: Lists) -> Grammar:
    """Text is Home Assistant's YAML, JSGF, or else a phrase on each line.

    Phrases need a line end, so that a file's name is never taken for one.
    """
    if isinstance(source, BagOfWords):
        return bag_grammar(source)
    if not isinstance(source, str):
        return phrase_grammar(source)
    check_size(len(source))
    text = re.sub(r"\r\n?", "\n", source).replace("\xa0", " ")
    text = _FENCE.sub("", text)
    if _TEMPLATES.search(text) and not re.match(r"(?i)\W*JSGF", text):
        from lipwise.models.grammar.templates import parse_templates  # Few need hassil and YAML.

        return parse_templates(text, lists)
    if looks_like_jsgf(text) or ("\n" not in text and re.search("[<;]", text)):
        return parse_jsgf(text, lists)
    if "\n" not in text:
        raise GrammarError(
            "expected JSGF, YAML, a stock grammar's name, or phrases that each end a line",
            1,
        )
    return phrase_grammar(text.split("\n"))
