"""Find the grammar that a user names."""

from pathlib import Path

from lipwise.configs.text import ConfigError, read_text

_STOCK = Path(__file__).parent / "stock"


def stock_grammars() -> dict[str, str]:
    """Each stock grammar's JSGF, by name."""
    return {path.stem: path.read_text("utf-8") for path in sorted(_STOCK.glob("*.jsgf"))}


def read_grammar(name: str | Path) -> str:
    """The text of a file, or else of the stock grammar of that name."""
    if Path(name).exists() and not Path(name).is_dir():
        return read_text(Path(name))
    stock = stock_grammars()
    if str(name).lower() not in stock:
        raise ConfigError(f"{name}: no such file; give a grammar file or one of {', '.join(stock)}")
    return stock[str(name).lower()]
