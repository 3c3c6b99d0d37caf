"""Delimited text as people save it gives the same result as the clean file, or a message."""

import bz2
import csv
import gzip
import io
import lzma
import random

import numpy as np
import openpyxl
import pytest
from numpy.testing import assert_array_equal

from kfs._core.errors import InputError
from kfs._intake.load import load_dataset, read_pairs
from kfs._intake.options import ReadOptions
from kfs._intake.tables import grid

CLEAN = """\
dose,Größe,site,class
1.5,-2,São Paulo,sick
2500.25,,North,well
0.5,7,North,sick
4,8.5,São Paulo,well
"""
X = [[1.5, -2, 1], [2500.25, np.nan, 0], [0.5, 7, 0], [4, 8.5, 1]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def load(tmp_path):
    def load(content, target="class", name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_dataset(path, ReadOptions(target=(target,), **options))

    return load


DIALECTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "thousands points": GERMAN.replace("2500,25", "2.500,25"),
    "thousands spaces": GERMAN.replace("2500,25", "2\u202f500,25"),
    "thousands commas": CLEAN.replace("2500.25", '"2,500.25"'),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces around values": CLEAN.replace(",", " , "),
    "aligned by spaces": CLEAN.replace(",,", ",NA,")
    .replace("São Paulo", '"São Paulo"')
    .replace(",", "   "),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a bom": CLEAN.encode("utf-16-le"),
    "windows-1252": CLEAN.encode("cp1252"),
    "decomposed accents": CLEAN.replace("ã", "a\u0303", 1).replace("ö", "o\u0308"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("well\n", "well\n\n,,,\n  \n"),
    "title": "Study 12, final\n\n" + CLEAN,
    "padded title": "Study 12,,,\nExported,2024-01-31,,\n,,,\n" + CLEAN,
    "comments": "# made by a logger\n# v2, beta\n" + CLEAN + "# end\n",
    "commented header": "# " + CLEAN,
    "group names above": "Blood,,Other,\n" + CLEAN,
    "units below": CLEAN.replace("class\n", "class\nmg,cm,,\n"),
    "totals": CLEAN + "Total,13.5,,\n",
    "footnotes": CLEAN + "\nNotes\n* fasting\nSource: lab 2, run 7, as sent, unchecked, 2024\n",
    "totals and a footnote": CLEAN + "Total,13.5,,\nn.d. = not determined,,,\n",
    "sep line": "sep=;\n" + GERMAN,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": CLEAN.replace("k\n", "k,\n").replace("l\n", "l,\n"),
    "typographic minus": CLEAN.replace("-2", "−2"),
    "percent": CLEAN.replace("0.5,", "50%,"),
    "R's gap": CLEAN.replace(",,", ",NA,"),
    "a formula's error": CLEAN.replace(",,", ",#DIV/0!,"),
    "statistics": CLEAN + "\nN,3,,\nMean,4,,\nStd. Dev.,2,,\n",
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_dialect_reads_like_the_clean_file(load, dialect):
    dataset = load(DIALECTS[dialect]).dataset
    assert dataset.names == ("dose", "Größe", "site")
    assert dataset.categories == {"site": ("North", "São Paulo")}
    assert_array_equal(dataset.X, X)
    assert dataset.target.classes == ("sick", "well")
    assert dataset.target.values.tolist() == [0, 1, 0, 1]


def test_a_clean_file_gets_no_note_and_a_code_page_gets_one(load):
    assert load("a,class\n1,x\n2,y\n").notes == load("é,class\n1,x\n2,y\n").notes == []
    assert "read as Windows-1252" in load(DIALECTS["windows-1252"]).notes[0]
    assert load("é,class\n1,x\n2,y\n".encode("cp1252"), encoding="cp1252").notes == []


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("вес", "cp1251"),
        ("血圧、", "cp932"),
        ("体重", "gbk"),
        ("체중", "cp949"),
        ("płeć", "cp1250"),
    ],
)
def test_another_code_page_is_never_misread_in_silence(load, name, encoding):
    content = f"{name},class\n1,x\n2,y\n".encode(encoding)
    try:
        (said,) = load(content).notes
    except InputError as error:
        said = str(error)
    assert "--encoding" in said and encoding in said
    assert load(content, encoding=encoding).dataset.names == (name,)


def test_skipped_rows_are_reported(load):
    notes = " ".join(load("Study\n" + DIALECTS["units below"] + "Total,1,,\n").notes)
    assert "starts on line 2" in notes and "line 3" in notes and "'Total'" in notes


@pytest.mark.parametrize(
    "text",
    [
        '"a","class"\n"1",5,"x"\n"2",NA,"y"\n"7",3,"x"\n',
        '"","a","class"\n"1",5,"x"\n"2",NA,"y"\n"7",3,"x"\n',
        '"a" "class"\n"1" 5 "x"\n"2" NA "y"\n"7" 3 "x"\n',
        "a\tclass\n1\t5\tx\n2\tNA\ty\n7\t3\tx\n",
    ],
)
def test_r_row_names_are_the_ids(load, text):
    loaded = load(text)
    assert loaded.ids.tolist() == ["1", "2", "7"]
    assert loaded.dataset.names == ("a",)
    assert_array_equal(loaded.dataset.X[:, 0], [5, np.nan, 3])


@pytest.mark.parametrize(
    "text",
    [
        "  1.5   2  0\n -3.0\t4  1\n 5e-1   6  0\n",
        "1.5,2,a\n-3,4,b\n0.5,6,a\n",
        "1,5;2;a\n-3;4;b\n0,5;6;a\n",
    ],
)
def test_a_file_without_a_header_gets_positional_names(load, text):
    dataset = load(text, target="x2").dataset
    assert dataset.names == ("x0", "x1")
    assert dataset.X.tolist() == [[1.5, 2], [-3, 4], [0.5, 6]]


def test_comments_in_a_whitespace_table_are_never_data(load):
    dataset = load("# run 7\n# a b class\n1 2 0\n# 9 9\n# 9 9 1\n3 5 1\n# end\n").dataset
    assert (dataset.names, dataset.X.tolist()) == (("a", "b"), [[1, 2], [3, 5]])


def test_a_first_row_full_of_gaps_is_not_a_title(load):
    assert load("1,,,,a\n1,2,3,4,b\n5,6,7,8,a\n", target="x4").dataset.n_rows == 3


def test_numbers_can_be_column_names(load):
    assert load("400,402,class\n1,2,a\n3,5,b\n1,1,a\n").dataset.names == ("400", "402")
    assert load("0,1,2\n7,2,0\n3,5,1\n1,1,0\n", target="2").dataset.names == ("0", "1")


def test_a_doubtful_first_row_names_the_flag(load):
    text = "400,402,a\n1,2,b\n3,5,c\n1,1,b\n2,2,c\n"
    with pytest.raises(InputError, match="--header or --no-header"):
        load(text, target="x2")
    assert load(text, target="x2", header=False).dataset.n_rows == 5


@pytest.mark.parametrize(
    ("text", "mark", "value"),
    [
        ('a,class\n"1,234",x\n7,y\n', ".", 1234),
        ("a;class\n1,234;x\n7;y\n", ",", 1.234),
        ("a;class\n1.234;x\n7;y\n", ",", 1234),
    ],
)
def test_a_doubtful_decimal_mark_names_the_flag(load, text, mark, value):
    with pytest.raises(InputError, match=r"line 2.*--decimal"):
        load(text)
    assert load(text, decimal=mark).dataset.X[0, 0] == value


@pytest.mark.parametrize("cell", ["n.d.", "<0.01", "inf", "-Infinity", "1e999", "10²"])
def test_a_stray_cell_is_named_by_line_and_column(load, cell):
    with pytest.raises(InputError, match="line 4, column 'dose'"):
        load(CLEAN.replace("\n0.5,", f"\n{cell},"))


def test_a_stray_first_row_is_not_taken_for_units(load):
    with pytest.raises(InputError, match="line 2, column 'a'"):
        load("a,b,class\nn.d.,n.d.,z\n1,2,x\n3,4,y\n5,6,x\n")


def test_a_column_mostly_below_a_limit_does_not_become_categories(load):
    with pytest.raises(InputError, match=r"'<0\.01' is not a number"):
        load("a,class\n<0.01,x\n<0.01,y\n<0.01,x\n0.3,y\n")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["4.6 mg", "12 mg", "NA", "-0.5 mg"], [4.6, 12, np.nan, -0.5]),
        (["4.6mg", "12mg", "7", "1mg"], [4.6, 12, 7, 1]),
        (["4,6 µg/L", "12 μg/L", "1.200,5 µg/L", "1 µg/L"], [4.6, 12, 1200.5, 1]),
        (["$28,159.30", "-$5.00", "$-2", "$1,000"], [28159.3, -5, -2, 1000]),
        (["28159.30 €", "5€", "0.5 €", ""], [28159.3, 5, 0.5, np.nan]),
        (["28.159,30\xa0€", "5,00\xa0€", "1.000\xa0€", "2\xa0€"], [28159.3, 5, 1000, 2]),
        (["CHF 1'200.50", "CHF 3", "CHF 4", "CHF 5"], [1200.5, 3, 4, 5]),
        (["1 day", "2 days", "30 days", "4 days"], [1, 2, 30, 4]),
        (["36.6°C", "37°C", "-2°C", "40.1°C"], [36.6, 37, -2, 40.1]),
    ],
)
def test_a_unit_or_a_currency_leaves_numbers(load, cells, values):
    loaded = load("a\tclass\n" + "".join(f"{c}\t{'xy'[n % 2]}\n" for n, c in enumerate(cells)))
    assert_array_equal(loaded.dataset.X[:, 0], values)
    assert not loaded.dataset.categories and "without the unit: 'a'" in loaded.notes[-1]


@pytest.mark.parametrize("stray", ["2 g", "n.d.", "<1 mg", "$4"])
def test_a_stray_among_quantities_is_named(load, stray):
    rows = "".join(f"{n / 4} mg,{n % 2}\n" for n in range(12))
    with pytest.raises(InputError, match="line 14, column 'a'"):
        load(f"a,class\n{rows}{stray},1\n")


@pytest.mark.parametrize(
    "levels", [("1st", "2nd"), ("10 mg", "5 mg", "placebo"), ("1A", "2A"), ("1 May", "2 May")]
)
def test_levels_that_start_with_a_number_stay_categories_and_are_named(load, levels):
    loaded = load("a,class\n" + "".join(f"{level},{c}\n" for level in levels for c in "xy"))
    assert loaded.dataset.categories == {"a": levels}
    assert loaded.notes == ["Read as categories: 'a'."]


def test_doses_as_the_target_stay_classes(load):
    target = load("a,class\n1,0.5 mg\n2,1 mg\n4,2 mg\n3,1 mg\n").dataset.target
    assert target.classes == ("0.5 mg", "1 mg", "2 mg")


@pytest.mark.parametrize(
    ("name", "saved", "flag"),
    [("Ã©", "cp1252", "cp1252"), ("ciśnienie", "cp1250", "cp1250"), ("é", "utf-8-sig", "utf-8")],
)
def test_the_encoding_flag_wins(load, name, saved, flag):
    content = f'"{name}",class\n1,x\n2,y\n'.encode(saved)
    assert load(content, encoding=flag).dataset.names == (name,)


ABOVE = [
    [["Plasma study"], ["Measured twice"], ["By the second shift"], ["Draft"], ["Do not share"]],
    [["Study:", "Plasma"], ["Site:", "Lyon"], ["Version:", 3], ["By:", "AB"], ["Kit:", "K"], []],
    [["Target", "class"], ["Made", "today"], [], ["Table 1"], []],
    [["Plasma study", None, None, None, None, None, "page 1"], ["Lab", "B"]],
]
BELOW = [[], [["Source: the lab"]], [[], ["Notes"], ["Checked by:", "AB"], ["* fasting"]]]


@pytest.mark.parametrize("below", BELOW)
@pytest.mark.parametrize("above", ABOVE)
@pytest.mark.parametrize("width", [2, 4])
def test_notes_around_a_table_are_skipped(load, tmp_path, width, above, below):
    values = np.random.default_rng(0).normal(size=(6, width)).round(2)
    names = tuple("pqrs"[:width])
    table = [[*names, "class"], *([*row, "xy"[n % 2]] for n, row in enumerate(values.tolist()))]
    book, text = openpyxl.Workbook(), io.StringIO()
    for row in above + table + below:
        book.active.append(row)
        csv.writer(text).writerow(row)
    book.save(sheet := io.BytesIO())
    for dataset in load(sheet.getvalue(), name="a.xlsx").dataset, load(text.getvalue()).dataset:
        assert (dataset.names, dataset.X.tolist()) == (names, values.tolist())


def test_a_flag_that_has_no_effect_is_named(load):
    assert "--sheet has no effect on data.csv" in load(CLEAN, sheet="One").notes[0]


def test_flags_settle_a_stray_cell(load):
    text = "a,b,class\n1,-999.0,x\nn.d.,2,y\n3,4,x\n"
    assert load(text, na=("n.d.", "-999")).n_gaps == 2
    assert load(text, categorical=("a",)).dataset.categories == {"a": ("1", "3", "n.d.")}


def test_repeated_names_become_distinct_and_are_reported(load):
    loaded = load("a,a,a.1,class\n1,2,3,x\n4,5,7,y\n")
    assert loaded.dataset.names == ("a", "a.2", "a.1")
    assert "'a.2'" in loaded.notes[0]


def test_text_far_below_the_first_block_keeps_its_spelling(load, monkeypatch):
    monkeypatch.setattr(grid, "BLOCK_CELLS", 6)
    rows = [f"{code},{row % 3},{row % 2}" for row, code in enumerate(["007"] * 5 + list("ab") * 6)]
    dataset = load("\n".join(["code,n,class", *rows])).dataset
    assert dataset.categories == {"code": ("007", "a", "b")}
    assert dataset.X[:, 1].tolist() == [row % 3 for row in range(17)]


def test_another_code_page_is_named(load):
    text = "возраст,давление,диагноз\n1,2,больной\n2,5,здоровый\n4,1,больной\n".encode("cp1251")
    assert load(text, "диагноз", encoding="cp1251").dataset.names == ("возраст", "давление")
    with pytest.raises(InputError, match="--encoding"):
        load(text, "диагноз")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("a,class\n", "no rows"),
        (CLEAN[:-18], "line 5 has 2 fields.*cut short"),
        (CLEAN + '1,2,"North', "line 6.*quote"),
        (CLEAN + "1,2,North,East,well\n", "line 6 has 5 fields"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
        (bytes(range(256)) * 4, "not a table|can't be split"),
    ],
)
def test_a_broken_file_gets_a_message(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


def test_pairs_come_back_with_their_header(tmp_path):
    path = tmp_path / "costs.csv"
    path.write_text("column;cost\nheart rate;1,5\n007;2\n")
    assert read_pairs(path) == [("column", "cost"), ("heart rate", "1.5"), ("007", "2")]
    path.write_text("a,1,2\nb,2,3\n")
    with pytest.raises(InputError, match="two columns"):
        read_pairs(path)


WORDS = ["red", "dark blue", "a,b", "x;y", 'say "hi"', "été", "two\nlines", "a|b"]


def any_number(rng):
    any_bits = rng.gauss() * 10.0 ** rng.randint(-300, 90)
    return rng.choice([any_bits, np.nan, 0.0, rng.gauss(), float(rng.randint(-(10**6), 10**6))])


def test_random_tables_come_back_exactly(load):
    rng = random.Random(0)
    for _ in range(150):
        # Five rows at most: six words that all differ would rightly be taken for ids.
        rows = [(any_number(rng), any_number(rng), rng.choice(WORDS)) for _ in range(4)]
        rows = [*rows[rng.randrange(2) :], (0.5, 0.25, "red")]
        file, decimal = io.StringIO(), rng.choice(".,")
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        writer = csv.writer(
            file, delimiter=rng.choice(",;\t| "), lineterminator="\n", quoting=quoting
        )
        writer.writerow(["first", "second one", "word", "class"])
        for index, (*numbers, word) in enumerate(rows):
            spelled = [repr(number).replace(".", decimal) for number in numbers]
            writer.writerow([*spelled, word, "ab"[index % 2]])
        text = rng.choice(["", "Results\n\n"]) + file.getvalue()
        text = text.replace("\n", rng.choice(["\n", "\r\n", "\r"]))
        content = text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))

        dataset = load(rng.choice([bytes, gzip.compress])(content)).dataset
        assert dataset.names == ("first", "second one", "word"), text
        assert_array_equal(dataset.X[:, :2], [row[:2] for row in rows])
        words = [dataset.categories["word"][int(code)] for code in dataset.X[:, 2]]
        assert words == [row[2] for row in rows]


@pytest.mark.parametrize(
    "levels",
    [["<=20", "20-50", ">50"], ["0", "1", "2", "3+"], ["1", "2", "some"], ["136", "136A", "137"]],
)
def test_a_few_repeated_levels_are_categories(load, levels):
    rows = "".join(f"{level},{'xy'[row % 2]}\n" for row, level in enumerate(levels * 4))
    assert load(f"size,class\n{rows}").dataset.categories == {"size": tuple(sorted(levels))}


def test_a_numbering_with_letters_is_text_and_a_slip_is_refused(load):
    def table(values):
        return "a,class\n" + "".join(f"{v},{'xy'[row % 2]}\n" for row, v in enumerate(values))

    assert len(load(table([*range(30), "12A"] * 3)).dataset.categories["a"]) == 31
    for values in ([*range(30), "12A"], [1, 2, 3] * 9 + ["2x"], [*range(30), "20k", "30k"]):
        with pytest.raises(InputError, match="is not a number"):
            load(table(values))
