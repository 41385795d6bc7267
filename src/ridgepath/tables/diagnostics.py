"""Notes and errors about the input, independent of the interface that displays them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

_OPTION_PLACEHOLDER = re.compile(r"\{(\w+)(?:=([^}]*))?\}")


def _format_keyword(name: str, value: str | None) -> str:
    if value is None:
        return f"the option {name}"
    return f"{name}={value if value in ('True', 'False') else repr(value)}"


@dataclass(frozen=True)
class Diagnostic:
    """``remedy`` contains no text from the input. It refers to options as ``{name}`` or
    ``{name=value}``, which each interface formats in its own syntax."""

    code: str
    message: str
    remedy: str = ""

    def format(self, format_option: Callable[[str, str | None], str] = _format_keyword) -> str:
        remedy = _OPTION_PLACEHOLDER.sub(lambda match: format_option(*match.groups()), self.remedy)
        return f"{self.message} {remedy.strip()}".strip()


class InputError(ValueError):
    """Invalid or ambiguous input that an option can resolve."""

    def __init__(self, message: str, remedy: str = "") -> None:
        self.diagnostic = Diagnostic("error", message, remedy)
        super().__init__(self.diagnostic.format())


def quote_text(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def format_list(texts: Sequence[str], max_count: int = 4) -> str:
    rest = f" and {len(texts) - max_count:,} more" if len(texts) > max_count else ""
    return ", ".join(map(quote_text, texts[:max_count])) + rest


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
