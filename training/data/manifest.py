"""Manifests: CSV files that list recordings with what is said in them."""

import csv
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from lipwise.configs.text import ConfigError, read_text
from lipwise.models.grammar.text_normalisation import spoken_words

_OWN_COLUMNS = ("path", "text", "speaker", "split")


@dataclass(frozen=True)
class Entry:
    """`text` is the usual reading of `written`, in lower-case words. `extra` holds any further
    columns, by lower-case name.
    """

    path: Path
    text: str
    speaker: str
    split: str
    extra: dict[str, str] = field(default_factory=dict, compare=False)
    written: str = field(default="", compare=False)


def read_manifest(path: Path, split: str | None = None, slots: Collection[str] = ()) -> list[Entry]:
    """The rows of `split` (several may be joined by commas), or all of them.

    A column for any of `slots` may stand in for `text`.
    """
    entries = []
    for line, row in _rows(path, {"text", *map(str.lower, slots)} - {"path", "speaker", "split"}):
        name, written, speaker, own_split = (row.pop(column, "") for column in _OWN_COLUMNS)
        if not name:
            raise ConfigError(f"{path}, line {line}: the path is empty")
        try:
            text = " ".join(spoken_words(written))
        except ValueError as error:
            raise ConfigError(f"{path}, line {line}: {error}") from error
        file = path.parent / name.replace("\\", "/")
        entries.append(Entry(file, text, speaker, _keyword(own_split), row, written))
    wanted = [_keyword(name) for name in (split or "").split(",")]
    chosen = [entry for entry in entries if not split or entry.split in wanted]
    if not chosen:
        splits = ", ".join(sorted({entry.split for entry in entries} - {""})) or "none"
        where = f" in the split '{split}' (its splits: {splits})" if split else ""
        raise ConfigError(f"{path}: lists no recordings{where}")
    return chosen


def _keyword(typed: str) -> str:
    return unicodedata.normalize("NFKC", typed).lower().strip(". ")


def _rows(path: Path, labels: set[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """The header is the first line with `path` and one of `labels`, and it shows the separator."""
    lines = read_text(path).split("\n")
    for number, line in enumerate(lines, 1):
        for separator in ",;\t|":
            _, header = next(_records(path, [line.lower()], number, separator))
            if "path" in header and labels & set(header):
                return _body(path, lines, number, header, separator, labels)
    others = " or a slot of the grammar" * (len(labels) > 1)
    raise ConfigError(f"{path}: no header row names the columns 'path' and 'text'{others}")


def _records(
    path: Path, lines: list[str], first: int, separator: str
) -> Iterator[tuple[int, list[str]]]:
    """Each with the number of the line that it begins on. `lines` begin at line `first`."""
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    line = first
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = first + reader.line_num
    except csv.Error as error:
        raise ConfigError(f"{path}, line {line}: {error}") from error


def _body(
    path: Path, lines: list[str], first: int, header: list[str], separator: str, labels: set[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    needed = [place for place, name in enumerate(header) if name in {"path", *labels}]
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise ConfigError(f"{path}, line {first}: two columns are called '{twice[0]}'")
    for line, cells in _records(path, lines[first:], first + 1, separator):
        is_remark = not any(cells) or cells[0].startswith(("#", "```"))
        if is_remark or [cell.lower() for cell in cells] == header:
            continue
        # A quote that is never closed takes the rows after it into its cell.
        if any(separator in cells[at].partition("\n")[2] for at in needed if at < len(cells)):
            raise ConfigError(f"{path}, line {line}: a quote is opened and not closed on this line")
        if len(cells) <= needed[-1]:
            raise ConfigError(f"{path}, line {line}: has no cell for '{header[needed[-1]]}'")
        if any(cells[len(header) :]):
            raise ConfigError(
                f"{path}, line {line}: has {len(cells)} cells under a header of {len(header)}; "
                f"put quotes around text that holds {separator!r}"
            )
        yield line, dict(zip(header, cells + [""] * len(header), strict=False))
