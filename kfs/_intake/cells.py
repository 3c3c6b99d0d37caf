"""Tell what the text of one cell means: a number, a gap, a date, or a name."""

import datetime
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

import numpy as np

# "None" is a gap among numbers only: it is also an ordinary level, as in None, Mild, Severe.
TEXT_GAPS = frozenset(
    {"", "?", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NAN", "NaT", "NULL", "null", "\\N"}
    # Errors of spreadsheets' formulas, in English, German, French and Spanish.
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}
    | {"#ERROR!", "#NV", "#WERT!", "#ZAHL!", "#BEZUG!", "#VALEUR!", "#NOMBRE!", "#NOM?", "#N/D"}
    | {"#¡DIV/0!", "#¡VALOR!", "#¡NUM!", "#¡REF!"}
)
NUMBER_GAPS = TEXT_GAPS | {".", "na", "None", "none", "Null", "-nan"}

PLAIN_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_PLAIN = re.compile(rf"{PLAIN_NUMBER}|[+-]?(?i:inf|infinity)", re.ASCII)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(?:[,'’ ]\d{3})+(?:\.\d*)?")
_SWAP_MARKS = str.maketrans(",.", ".,")
_TRUTH = {"true": 1.0, "false": 0.0}
_NUMBER_LIKE = re.compile(r"[<>≤≥~=($€£¥ ]*[+\-−]?[.,]?\d[\d.,'’\s]*(?:[eE][+-]?\d+)?\s?[%)$€£¥-]?")
_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽]|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|INR)"
# Other words need a space before them, since 101A is an id and 2nd a level.
_TIGHT_UNIT = r"(?:[kcdmµμnp]?(?:[gmsLl]|mol|Hz)|[mµμnp]M|min|h|mmHg|lbs?|°[CF]?)(?:/\S+)?"
_QUANTITY = re.compile(
    rf"(?P<sign>[-+−]?)(?P<before>{_CURRENCY})?\s?"
    r"(?P<number>[-+−]?[.,]?\d(?:[\d.,'’\s]*\d)?(?:[eE][+-]?\d+)?)"
    rf"(?P<after>\s?{_CURRENCY}|{_TIGHT_UNIT}|\s(?:[^\W\d]|[°/‰])[\w°/^.·]{{0,15}})?"
)
_PADDING = re.compile(r"^(-?\d+(?=\.)|\d{4}-\d\d-\d\d)(?:\.0+|[t ]00:00:00)$")
_GENOTYPE = re.compile(r"(?:([a-z])[/|]?\1[ /;]?)+", re.IGNORECASE)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?\s?(?:[ap]m)?\s?(?:z|utc|[+-]\d\d:?\d\d)?"
_DATE = re.compile(
    r"(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d\d|\d{4})|(?:19|20)\d\d-[01]\d"
    rf"|(?:19|20)\d\d(?:[- ]?q[1-4]|[- ]{_MONTH})|{_MONTH}[- ](?:19|20)\d\d"
    rf"|\d\d?[-. ]+{_MONTH}[-, ]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})(?:[T, ]+{_CLOCK})?|{_CLOCK}",
    re.IGNORECASE,
)


def to_number(text: str, decimal: str | None = None) -> float | None:
    """Return the number in a cell, NaN for a gap, or None for other text.

    Thousands marks are read only when the decimal mark is known, since `1,234` could be either.
    """
    if text in NUMBER_GAPS:
        return math.nan
    if not text.isascii():
        if re.search("[²³¹⁰⁴-⁹½¼¾]", text):  # NFKC would turn 10² into 102
            return None
        text = unicodedata.normalize("NFKC", text).replace("−", "-")
    if decimal == ",":
        text = text.translate(_SWAP_MARKS)
    divisor = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").rstrip()
    if decimal and _THOUSANDS.fullmatch(text):
        text = re.sub("[,'’ ]", "", text)
    return float(text) / divisor if _PLAIN.fullmatch(text) else _TRUTH.get(text.lower())


def split_unit(text: str) -> tuple[str, str]:
    """Return `4.6 mg` as `("4.6", "mg")`, and `-$5` as `("-5", "$")`. Other text has the
    unit `""`.
    """
    found = _QUANTITY.fullmatch(text)
    if not found or not (unit := (found["before"] or "") + (found["after"] or "").strip()):
        return text, ""
    if re.fullmatch(_MONTH, unit, re.IGNORECASE):  # 3 May
        return text, ""
    unit = unicodedata.normalize("NFKC", unit)
    return found["sign"] + found["number"], re.sub(r"(?<=[a-z]{2})s$", "", unit)  # 1 day, 2 days


def find_decimal(texts: Iterable[str]) -> str | None:
    """Return the decimal mark that these cells point to, or None if `1,234` could be read either
    way.
    """
    votes: Counter[str] = Counter()
    for text in islice(texts, 20_000):
        if "." in text or "," in text:
            number = split_unit(text.strip())[0]
            fits = [mark for mark in ".," if to_number(number, mark) is not None]
            if len(fits) == 1:
                votes[fits[0]] += 1
    return votes.most_common(1)[0][0] if votes else None


def looks_like_number(text: str) -> bool:
    """Return True for a number in any spelling, including those kfs won't read, such as `<0.01`."""
    return bool(_NUMBER_LIKE.fullmatch(text)) and not looks_like_date(text)


def looks_like_date(text: str) -> bool:
    return bool(_DATE.fullmatch(text))


def to_text(value: object) -> str:
    """Return a cell as text, without the differences that nobody can see. 3.0 becomes `3`."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        if not value.isascii():
            value = unicodedata.normalize("NFC", value).replace("\xa0", " ").replace("\ufeff", "")
        return value.replace("\0", "").strip()
    if (
        isinstance(value, float | np.floating)
        and float(value).is_integer()
        and abs(float(value)) < 2**63
    ):
        return str(int(value))
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return str(value)


def loose(text: str) -> str:
    """Return a key that ignores letter case, width, runs of spaces and a final full stop.

    It also ignores how programs spell a number or a day: `400.0`, `0,5`, `2024-01-31 00:00:00`.
    """
    key = " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")
    if not key[:2].lstrip("-")[:1].isdigit():
        return key
    return _PADDING.sub(r"\1", re.sub(r"^(-?\d+),(\d+)$", r"\1.\2", key))


def bare_id(text: str) -> str:
    """Return an id without what R and spreadsheets change: `X01.A` and `1-a` are alike."""
    return re.sub(r"^x?0*(?=\d)", "", re.sub(r"[\W_]", "", text.lower().removesuffix(".0")))


def usual_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """Return, for each text, the most common spelling of its level: `Sick` and `sick.` are
    `sick`.
    """
    alike: dict[str, list[str]] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        alike.setdefault(loose(text), []).append(text)
    usual: dict[str, str] = {}
    for texts in alike.values():
        common = [text for text in texts if 10 * counts[text] > counts[texts[0]]]
        is_mixed = any(not (text.isupper() or text.islower()) for text in common)
        # Case is the meaning in AA, Aa and aa, among letters, and where nothing else differs.
        is_genotype = _GENOTYPE.fullmatch(texts[0]) and (is_mixed or len(texts) > 2)
        are_letters = len(alike) > 2 and all(len(key) == 1 for key in alike)
        apart = texts if is_genotype else common if len(alike) == 1 or are_letters else []
        usual |= {text: text if text in apart else texts[0] for text in texts}
    return usual


def positional_names(n: int) -> list[str]:
    return [f"x{position}" for position in range(n)]


def distinct_names(names: Sequence[str]) -> list[str]:
    """Name blanks by position, and rename repeats as pandas does: `a`, `a.1`, `a.2`."""
    filled = [name or f"x{position}" for position, name in enumerate(names)]
    taken = set(filled)
    if len(taken) == len(filled):
        return filled
    repeats: dict[str, int] = {}
    for position, name in enumerate(filled):
        if name not in repeats:
            repeats[name] = 0
            continue
        while filled[position] in taken:
            repeats[name] += 1
            filled[position] = f"{name}.{repeats[name]}"
        taken.add(filled[position])
    return filled


def find_names(wanted: Iterable[str], names: Sequence[str]) -> list[int | None]:
    """Return where each wanted name stands: its exact match, else its only loose match,
    else None.
    """
    wanted = list(wanted)
    exact = {name: position for position, name in enumerate(names)}
    found = [exact.get(name) for name in wanted]
    if None not in found:
        return found
    claimed = set(found)
    similar: dict[str, int | None] = {}
    for position, key in enumerate(map(loose, names)):
        similar[key] = None if key in similar or position in claimed else position
    return [
        similar.get(loose(name)) if position is None else position
        for name, position in zip(wanted, found, strict=True)
    ]
