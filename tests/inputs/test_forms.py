"""However a text file was saved, it reads as the clean one does or is refused with the cause."""

import csv
import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.inputs.samples import assert_same_log, make_log, saved, values
from trueband.errors import InputError
from trueband.inputs.read import read_forecasts, read_prices, read_series

LOG = make_log()
CLEAN = LOG.to_csv(index=False)
HEADER, *LINES = CLEAN.splitlines(keepends=True)
BODY = "".join(LINES)
FORMS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows-1252": ("Prévisions €\n" + CLEAN).encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": LOG.to_string(index=False),
    "quoted, with a footer": LOG.to_csv(index=False, quoting=csv.QUOTE_ALL) + '"Desk, London"',
    "decimal commas": LOG.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": LOG.to_csv(index=False, decimal=","),
    "padded": CLEAN.replace(",", " , "),
    "padded quotes": LOG.to_csv(index=False, quoting=csv.QUOTE_ALL).replace(",", " , "),
    "title": "Forecasts, by symbol, of returns\nDate,2024-05-02\n\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "units row": HEADER + ",code,-,-\n" + BODY,
    "blank rows": HEADER + "\n,,,\n".join(LINES) + "\n\n",
    "footer": CLEAN + "\nTotal,,0.1,0.2\nSource: desk, risk, sales, ops, and others\n",
    "comment": HEADER + "# rerun, 2024-01-02, 1, 2, 3\n" + BODY,
    "two files joined": HEADER + "".join(LINES[:9]) + HEADER + "".join(LINES[9:]),
    "trailing separator": HEADER + BODY.replace("\n", ",\n"),
    "last gaps left out": CLEAN.replace(",\n", "\n"),
    "newest first": HEADER + "".join(reversed(LINES)),
    "row numbers": LOG.to_csv(),
    "other names": "DATE, Ticker ,Y_Hat,Actual\n" + BODY,
    "missing marks": LOG.to_csv(index=False, na_rep="#N/A"),
    "percent": LOG.to_csv(index=False, float_format=lambda number: f"{number:.2%}"),
    "typographic minus": CLEAN.replace(",-", ",\N{MINUS SIGN}"),
    "zeros kept for excel": CLEAN.replace(",0005,", ',="0005",'),
    "json lines": LOG.to_json(orient="records", lines=True, date_format="iso"),
    "json array": LOG.to_json(orient="records", date_format="iso"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_clean_file(tmp_path, form):
    assert_same_log(read_forecasts(saved(tmp_path, FORMS[form])), LOG)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_accents_survive_each_encoding(tmp_path, encoding):
    text = "date,symbol,close\n2024-01-02,NESTLÉ,€5\n".encode(encoding)
    assert values(read_prices(saved(tmp_path, text)), "symbol", "price") == [("NESTLÉ", 5)]


@pytest.mark.parametrize(
    "symbol",
    ["é", "£", "Größe", "São João", "Ações", "L\u2019Oréal", "“A”", "€/m²", "créée", "£££"],
)
def test_a_short_western_file_needs_no_setting(tmp_path, symbol):
    text = f"Datum;Ticker;Eröffnung;Schluss\n2024-01-02;{symbol};1;2\n".encode("cp1252")
    assert values(read_prices(saved(tmp_path, text)), "open") == [1]


@pytest.mark.parametrize(
    ("symbol", "encoding"),
    [
        *((name, "cp1251") for name in ("Сбербанк", "ВТБ", "ЛУКОЙЛ ао", "Юг")),  # noqa: RUF001
        *((name, "shift_jis") for name in ("トヨタ", "任天堂", "東京", "日立", "花王", "三菱")),
        ("贵州茅台", "gbk"),
        ("삼성", "euc_kr"),
    ],
)
def test_other_scripts_need_their_encoding(tmp_path, symbol, encoding):
    text = f"date,symbol,close\n2024-01-02,{symbol},1\n".encode(encoding)
    for wrong in (None, "utf-8"):
        with pytest.raises(InputError, match=r"data\.csv.*`encoding`"):
            read_prices(saved(tmp_path, text, encoding=wrong))
    assert values(read_prices(saved(tmp_path, text, encoding=encoding)), "symbol") == [symbol]


def test_one_stray_byte_does_not_garble_a_utf8_file(tmp_path):
    text = "date,symbol,close\n2024-01-02,Nestlé,1\n".encode() + b"Soci\xe9t\xe9\n"
    with pytest.raises(InputError, match="`encoding`"):
        read_prices(saved(tmp_path, text))


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$273.36", " $286", "$1,281.1"], [273.36, 286, 1281.1]),
        (["9.893,26", "9.950", "10.021,7"], [9893.26, 9950, 10021.7]),
        (["1\xa0234,5 €", "12,25 EUR"], [1234.5, 12.25]),
        (["1'234.5", "1,23,456.5"], [1234.5, 123456.5]),
        (["(0.5)", "0.25-", "+1e-3", "-$2.5", "($3)"], [-0.5, -0.25, 0.001, -2.5, -3]),
        (["1.1%", "-0.07 %"], [0.011, -0.0007]),
        (["1.43B", "456.45M"], [1.43e9, 456.45e6]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["1", "2", "1.5"], [1, 2, 1.5]),
        (["inf", "-Infinity", "$1"], [np.inf, -np.inf, 1]),
    ],
)
def test_numbers(tmp_path, cells, numbers):
    text = "step\tvalue\n" + "".join(f"{at}\t{cell}\n" for at, cell in enumerate(cells))
    assert values(read_series(saved(tmp_path, text)), "value") == numbers


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=8),
    st.sampled_from([",.", ".,", " ,"]),
)
def test_any_amount_in_any_locale(tmp_path_factory, cents, marks):
    cells = [f"{cent / 100:,.2f}".translate(str.maketrans(",.", marks)) for cent in cents]
    text = "step;value\n" + "".join(f"{at};{cell}\n" for at, cell in enumerate(cells))
    table = read_series(saved(tmp_path_factory.mktemp("amounts"), text))
    assert values(table, "value") == [cent / 100 for cent in cents]


@pytest.mark.parametrize(
    "text", ['date,close\n2024-01-02,"1,234"\n', "date;close\n2024-01-02;1.234\n"]
)
def test_a_number_that_reads_both_ways_needs_the_setting(tmp_path, text):
    with pytest.raises(InputError, match=r"could be .*1234.*--decimal"):
        read_prices(saved(tmp_path, text))
    read = {values(read_prices(saved(tmp_path, text, decimal=mark)), "price")[0] for mark in ".,"}
    assert read == {1.234, 1234}


def test_another_column_settles_the_decimal_mark(tmp_path):
    text = 'Date,Close,Volume\n2024-03-01,$179.66,"73,563"\n'
    assert values(read_prices(saved(tmp_path, text)), "price", "volume") == [(179.66, 73563)]


def test_a_comma_as_both_separator_and_decimal_mark_is_refused(tmp_path):
    text = (
        "Datum,Hoch,Schlusskurs\r\n2009-05-11,1.916,79,1.866,91\r\n2009-05-12,1.926,69,1.854,1\r\n"
    )
    with pytest.raises(InputError, match=r"line 2.*both the separator and a decimal"):
        read_prices(saved(tmp_path, text))


def test_rejected_rows_have_their_true_lines_and_reasons(tmp_path):
    text = (
        "A title\n\n"
        "time,symbol,prediction,outcome\n"
        '2024-01-02,"two\nlines",1,2\n'
        "2024-02-30,A,1,2\n"
        "\n"
        "2024-01-03,A,#DIV/0!,2\n"
        "2024-01-04,,1,2\n"
        "2024-01-05,A,,2\n"
        ",SUM,1,2\n"
        "2024-01-08,A,0,5,\n"
        "2024-01-09,A,1,2\n"
        "2024-01-10,A"
    )
    table = read_forecasts(saved(tmp_path, text))
    assert table.rows["line"].tolist() == [4, 13]
    assert table.rejected["line"].tolist() == [6, 8, 9, 10, 11, 12, 14]
    assert [reason.split(":")[0] for reason in table.rejected["reason"]] == [
        "'2024-02-30' in `time` is not a date",
        "'#DIV/0!' in `prediction` is not a number",
        "no symbol",
        "no forecast",
        "no time",
        "5 cells under 4 names",
        "2 cells under 4 names",
    ]
    with pytest.raises(InputError, match=r"data\.csv: 7 rows cannot be read \(first: line 6"):
        table.accepted()


def test_a_price_row_that_lost_a_cell_is_not_shifted(tmp_path):
    text = "date,close,volume\n2024-01-02,10,500\n2024-01-03,600\n2024-01-04,11,700\n"
    assert read_prices(saved(tmp_path, text)).rejected["line"].tolist() == [3]


@pytest.mark.parametrize(
    "rest", ["", '2024-01-04,12,"6 inch\n', "2024-01-04,12,\n" * 200_000], ids=len
)
def test_an_open_quote_cannot_swallow_rows(tmp_path, rest):
    text = 'date,close,note\n2024-01-02,10,"5 inch\n2024-01-03,11,\n' + rest
    with pytest.raises(InputError, match="line 2: a quote is not closed"):
        read_prices(saved(tmp_path, text))


def test_rows_of_null_prices_are_skipped(tmp_path):
    text = "Date,Close,Adj Close\n2024-01-02,10,9\n2024-01-03,null,null\n2024-01-04,11,\n"
    table = read_prices(saved(tmp_path, text))
    assert values(table, "price", "close") == [(9, 10)]
    assert table.skipped == {"empty": 2}


def test_labels_that_look_like_slips_are_pointed_out(tmp_path, caplog):
    table = read_prices(saved(tmp_path, "date,symbol,close\n2024-01-02,SPY,1\n2024-01-03,spy,2\n"))
    assert values(table, "symbol") == ["SPY", "spy"]
    assert "`SPY`, `spy`" in table.notes()[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"2024-01-02,1\n2024-01-03,2\n", "no header row"),
        (b"SPY,20240102,,1\nSPY,20240103,2,3\n", "no header row"),
        (b"Prices of SPY\n2024-01-02,1\n", "no header row"),
        (b"1704153600000 1.5\n1704240000000 2.5\n", "no header row"),
        (b"PAR1 cut short", "damaged"),
        (b"PK\x03\x04 cut short", "not a workbook"),
        (gzip.compress(CLEAN.encode())[:200], "damaged"),
        (b"\x81\x8d\x00\xff\x90" * 9, "not text"),
        (CLEAN.encode("utf-16-le"), "`encoding`"),
        (b'[{"time": 1}', "not valid JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_table_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_forecasts(saved(tmp_path, content))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(st.integers(0, 150), st.sampled_from([*',;"\n\r\t -:/%.e9Z#', "", "99999999"])),
        max_size=5,
    )
)
def test_a_mangled_file_is_read_or_refused_with_a_message(tmp_path_factory, edits):
    text = list(HEADER + "".join(LINES[:5]))
    for at, new in edits:
        text[at] = new
    try:
        rows = read_forecasts(saved(tmp_path_factory.mktemp("mangled"), "".join(text))).rows
    except InputError as error:
        assert "data.csv" in str(error)
    else:
        assert rows[["symbol", "time", "prediction"]].notna().all(axis=None)


def test_lines_stay_true_far_into_a_file_with_ragged_rows(tmp_path):
    text = "step,value,note\r" + '0,1,"a\rb"\r1,1\r' * 100_000 + "2,oops,\r3,1,a,b\r"
    assert read_series(saved(tmp_path, text)).rejected["line"].tolist() == [300_002, 300_003]


def test_an_empty_cell_between_spaces_shifts_nothing(tmp_path):
    table = read_prices(saved(tmp_path, "date SPY QQQ\n2024-01-02  2\n"))
    assert values(table, "symbol", "price") == [("QQQ", 2)]
    table = read_prices(saved(tmp_path, "date  SPY  QQQ\n2024-01-02  1  2\n2024-01-03     2\n"))
    assert table.rejected["line"].tolist() == [3]
