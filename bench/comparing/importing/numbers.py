"""Numbers as the tools write them, and as a spreadsheet writes them back."""

import math
import re

PLAIN = re.compile(r"-?\d{1,20}(?:[.,]\d{1,20})?(?:e[+-]?\d{1,2})?", re.IGNORECASE)
GROUPED = re.compile(r"([1-9]\d{0,2}([,. '\u2019])\d{3}(?:\2\d{3}){0,5})(?:(?!\2)[.,](\d{1,20}))?")
UNITS = {"mib": 2**20, "gib": 2**30, "m": 10**6, "b": 10**9, "": 1}


def parse_number(text: str, whole: bool = False) -> float:
    """Raises ValueError, with the cause. In a `whole` number, 1,024 can be read only one way."""
    text = text.removeprefix("'")  # A spreadsheet's mark for text.
    if grouped := GROUPED.fullmatch(text):
        digits, mark, decimals = grouped.groups()
        if whole or decimals or mark not in ".,":
            return float(f"{digits.replace(mark, '')}.{decimals or 0}")
        if mark == "," or digits.count(mark) > 1:
            raise ValueError("could have a decimal mark or a thousands separator")
    if not PLAIN.fullmatch(text):
        raise ValueError("is not a number")
    return float(text.replace(",", "."))


def parse_whole(text: str) -> int:
    if (number := parse_number(text, whole=True)) % 1 or number < -1:
        raise ValueError("is not a count")
    return int(number)


def parse_amount(text: str) -> int:
    """Bytes or parameters: `11.27 GiB`, `20.91 B`, or the number itself."""
    number, unit = re.split(r" ?([mg]ib|[mb]|)$", text.lower(), maxsplit=1)[:2]
    return round(parse_number(number, whole=not unit) * UNITS[unit])


def parse_rate(text: str) -> tuple[float, float | None]:
    """The mean and the deviation. The ± between them often comes through another code page."""
    mean, *deviation = re.split(r" ?(?:\+/?-|[^\x00-\x7f\u2019]+|\?+) ?", text, maxsplit=1)
    if not 0 < (rate := parse_number(mean)) < math.inf:
        raise ValueError("is not a speed")
    return rate, abs(parse_number(deviation[0])) if deviation else None
