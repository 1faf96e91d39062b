"""Money and percentages as spreadsheets save them: ``$1,234.50``, ``(5,00 €)``, ``12%``."""

import pyarrow as pa
import pyarrow.compute as pc

from shardwright.core import strings

_CURRENCY = (
    r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|SEK|NOK|DKK|PLN|kr\.?|Rs\.?|zł|Kč"
)
_SPACE = "[ \u00a0\u202f]*"
_SIGN = "[-+\u2212]?"
_DIGITS = "[.,]?\\d(?:[\\d.,' \u2019\u00a0\u202f]*\\d)?"
UNIT = f"{_CURRENCY}|%"
# Accounts put a negative amount in parentheses.
_FORMS = (
    f"{_SIGN}(?:{UNIT}){_SPACE}{_DIGITS}",
    f"(?:{_CURRENCY}){_SPACE}(?:{_SIGN}{_DIGITS}|\\({_DIGITS}\\))",
    f"{_SIGN}{_DIGITS}{_SPACE}(?:{UNIT})",
    f"\\((?:(?:{_CURRENCY}){_SPACE})?{_DIGITS}(?:{_SPACE}(?:{UNIT}))?\\)",
)
AMOUNT = "|".join(_FORMS)


def bare(texts: pa.Array) -> pa.Array:
    """With each amount as a signed number, in its own decimal mark. Other cells stay."""
    if not (found := strings.matches(texts, AMOUNT)).any():
        return texts
    numbers = pc.replace_substring_regex(texts, f"{_SPACE}(?:{UNIT}){_SPACE}|\\)", "")
    return pc.if_else(found, pc.replace_substring(numbers, "(", "-"), texts)


def scaled(numbers: pa.Array, texts: pa.Array) -> pa.Array:
    """Divides by 100 those of the numbers, which are still text, that were percentages."""
    hundredths = pc.replace_substring_regex(numbers, r"^([-+]?[\d.]*\d)$", r"\1e-2")
    return pc.if_else(pc.match_substring(texts, "%"), hundredths, numbers)
