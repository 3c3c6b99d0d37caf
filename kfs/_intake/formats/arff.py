"""Read Weka's ARFF. liac-arff reads the rows; it knows no dates, and is strict about spaces."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import arff
import pandas as pd
import pyarrow as pa

from kfs._core.errors import InputError
from kfs._intake import cells
from kfs._intake.formats.decoding import check_size, open_text
from kfs._intake.options import ReadOptions
from kfs._intake.tables import limits
from kfs._intake.tables.arrow import ArrowTable
from kfs._intake.tables.grid import BLOCK_CELLS
from kfs._intake.tables.table import Table

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_LEVEL = rf"""\s*(?:{_QUOTED}|[^\s,'"{{}}]+)\s*"""
_ATTRIBUTE = re.compile(
    rf"@attribute\s+(?P<name>{_QUOTED}|[^\s{{]+)\s*(?:(?P<levels>\{{{_LEVEL}(?:,{_LEVEL})*\}})"
    rf"|(?P<number>numeric|real|integer)\b|string|date\s*(?P<date>{_QUOTED}|[^\s%]*))",
    re.IGNORECASE,
)
# In Java's patterns a run of one letter is a field, and the run's length matters only in these.
_JAVA_RUNS = {"yy": "%y", "MMM": "%b", "MMMM": "%B", "EEEE": "%A"}
_JAVA_LETTERS = dict(zip("yMdDHhmsSaEZX", "YmdjHIMSfpazz", strict=True))


def read_arff(path: Path, options: ReadOptions) -> Table:
    options.refuse_transpose(path.name, "ARFF")
    check_size(path, b",", {"values": 1})
    notes: list[str] = []
    with open_text(path, options, notes) as file:
        lines = _Lines(path.name, file)
        rows = arff.load(lines, return_type=arff.DENSE_GEN)["data"]
        data = _read_rows(rows, lines)
    names = [
        cells.to_text(re.sub(r"^['\"]|['\"]$|\\(?=\W)", "", a["name"])) for a in lines.attributes
    ]
    data = pa.table(list(map(_typed, data.columns, lines.attributes)), names)
    return ArrowTable(path.name, names, len(data), data=data, targets=names[-1:], notes=notes)


@dataclass
class _Lines:
    """These are the file's lines, with the header spelled as liac-arff wants it."""

    source: str
    file: Iterable[str]
    attributes: list[re.Match[str]] = field(default_factory=list)
    number: int = 0  # of the last line given

    def __iter__(self) -> Iterator[str]:
        yield "@relation data"
        for line in map(str.strip, self.file):
            self.number += 1
            if line[:10].lower() == "@attribute":
                if not (found := _ATTRIBUTE.match(line)):
                    raise self.refusal("is no numeric, nominal, string or date attribute")
                self.attributes.append(found)
                kind = found["levels"] or ("numeric" if found["number"] else "string")
                yield f"@attribute a{self.number} {kind}"
            elif line[:9].lower() != "@relation":
                yield line

    def refusal(self, problem: str) -> InputError:
        return InputError(
            f"{self.source}, line {self.number:,} {problem}. Correct it, and quote any name or "
            "level that has a space."
        )


def _read_rows(rows: Iterator[list], lines: _Lines) -> pa.Table:
    schema = pa.schema(
        [("", pa.float64() if a["number"] else pa.string()) for a in lines.attributes]
    )
    numeric = [position for position, found in enumerate(lines.attributes) if found["number"]]

    def checked(row: list) -> list:
        if any(isinstance(row[at], str) for at in numeric):  # liac-arff leaves such a row as text
            raise arff.BadNumericalValue
        return row

    batches, n_rows = [], 0
    try:
        while block := list(map(checked, islice(rows, BLOCK_CELLS // len(schema) + 1))):
            limits.check_shape(lines.source, (n_rows := n_rows + len(block), len(schema)))
            batches.append(pa.record_batch(list(zip(*block, strict=True)), schema))
    except arff.ArffException:
        raise lines.refusal("has values that don't fit the attributes") from None
    return pa.Table.from_batches(batches, schema)


def _typed(column: pa.ChunkedArray, attribute: re.Match[str]) -> pa.Array | pa.ChunkedArray:
    if attribute["date"] is not None:
        pattern = re.sub(r"^(['\"])(.*)\1$", r"\2", attribute["date"]).replace("\\", "")
        spelled = re.sub(r"'(.*?)'|([A-Za-z])\2*", _in_python, pattern)
        return pa.array(pd.to_datetime(column.to_pandas(), format=spelled or "ISO8601"))
    return column.dictionary_encode() if attribute["levels"] else column


def _in_python(part: re.Match[str]) -> str:
    """Translate one field of a Java date pattern, or a quoted literal."""
    if part[2] is None:
        return part[1]
    return _JAVA_RUNS.get(part[0]) or (
        f"%{_JAVA_LETTERS[part[2]]}" if part[2] in _JAVA_LETTERS else part[0]
    )
