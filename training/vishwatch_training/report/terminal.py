"""Tables on stdout."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from vishwatch.terminal.text import escape_control_characters


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(
        box=None,
        title=Text(escape_control_characters(title)),
        title_justify="left",
        pad_edge=False,
        min_width=len(title),
    )
    for index, name in enumerate(header):
        table.add_column(Text(escape_control_characters(name)), justify="right" if index else "left")
    for row in rows:
        table.add_row(*(Text(escape_control_characters(cell)) for cell in row))
    console = Console()
    Console(width=console.width if console.is_terminal else 400).print(table, "")
