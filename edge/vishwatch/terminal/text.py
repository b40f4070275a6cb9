"""Escaping of untrusted text, and formatting of numbers."""


def escape_control_characters(text: str) -> str:
    """A terminal would interpret them."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def escape_spreadsheet_formula(text: str) -> str:
    """A spreadsheet would evaluate a cell that starts like a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text


def format_duration(duration_s: float) -> str:
    minutes, seconds = divmod(round(duration_s), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


def format_number(value: float | None, format_spec: str, unit: str = "") -> str:
    return "-" if value is None else f"{value:{format_spec}}{unit}"
