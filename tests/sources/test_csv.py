"""CSV as R, corpora and spreadsheets write it."""

import pytest

from shardwright import ShardwrightError
from shardwright.core.schema import Schema
from shardwright.sources import lines


def column(found, name="a"):
    values = (row.get(name) for row in found.rows)
    return [round(value, 5) if type(value) is float else value for value in values]


def table(*cells, delimiter=";"):
    return f"a{delimiter}b\n" + "".join(f'"{cell}"{delimiter}x\n' for cell in cells)


@pytest.mark.parametrize("delimiter", ",;\t ")
@pytest.mark.parametrize("names", [("1", "2"), ("Mazda RX4", "Fiat")])
def test_rs_row_names_are_a_column_of_their_own(read, delimiter, names):
    rows = ['"kind"|"shop"', f'"{names[0]}"|"fern"|"x"', f'"{names[1]}"|"moss"|"y"']
    found = read("\n".join(rows).replace("|", delimiter))
    assert (column(found, "kind"), column(found, "shop")) == ([b"fern", b"moss"], [b"x", b"y"])
    assert "column_1" in found.types and "as R writes it" in found.warnings


def test_row_names_with_decimal_commas_or_an_empty_last_column(read):
    assert column(read('"a";"b"\n"1";1,5;2\n"2";2,5;3\n')) == [1.5, 2.5]
    assert column(read('"a","b"\n"1",5,\n"2",6,\n')) == [5, 6]
    with pytest.raises(ShardwrightError, match="--row-names"):
        read("a\tb\nr1\tu\tv\nr2\tw\tx\n")


def test_rows_that_are_all_wider_than_the_header_are_asked_about(read):
    with pytest.raises(ShardwrightError, match=r"all have more cells than the 2.*--row-names"):
        read("a,b\n1,0.5,7\n2,1.5,8\n")
    assert column(read("a,b\n1,0.5,7\n2,1.5,8\n", row_names=True)) == [0.5, 1.5]
    with pytest.raises(ShardwrightError, match="leave out --row-names"):
        read("a,b\n1,2\n", row_names=True)
    late = read("a,b\n" + "1,0.5,\n" * 200 + "2,1.5,8\n")
    assert "row 202 has a value past the end of the header" in late.warnings


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("line", ["{}\t1", "1\t{}", "1\t{}\t1"])
def test_lone_quotes_in_a_tsv_swallow_no_rows(read, small_blocks, end, line):
    texts = ["plain"] * 150 + ['"opens', 'be ""tw"" een', 'closes"', "plain"]
    header = "\t".join("a" if cell == "{}" else f"c{n}" for n, cell in enumerate(line.split("\t")))
    content = end.join([header, *map(line.format, texts)])
    with pytest.raises(ShardwrightError, match=r"row 152 .* one row of 3 lines.*--quote none"):
        read(content, "t.tsv")
    assert column(read(content, "t.tsv", quote="none")) == [text.encode() for text in texts]
    assert len(read(content, "t.tsv", quote="strict").rows) == 152


def test_a_cell_of_several_lines_is_doubted_only_if_they_look_like_rows(read):
    assert not read('a\tb\n"two\nlines"\t1\n"a\tb"\t2\n', "t.tsv").warnings
    assert not read('n,a\n1,"Dear Sir\nwell, yes"\n').warnings
    assert "row 2 has a quoted cell" in read('a,n\n"opens,1\nbetween,2\ncloses",3\n').warnings


def test_a_quote_that_is_escaped_with_a_backslash_is_named(read):
    with pytest.raises(ShardwrightError, match="row 2: a quote is escaped with a backslash"):
        read('a,b\n1,"say \\"hi\\""\n')


@pytest.mark.parametrize("before", [0, 500])
def test_a_nul_is_named_on_its_row(read, before):
    found = read("a,b\n" + "1,x\n" * before + "2,\0\n3\0\n")
    assert f"row {before + 2} has a NUL byte in b" in found.warnings
    assert [(r["row"], "NUL byte" in r["reason"]) for r in found.rejects] == [(before + 3, True)]


def test_a_nul_in_a_header_or_in_json_is_named(read):
    with pytest.raises(ShardwrightError, match="row 1, the header, has a NUL byte"):
        read("a,b\0\n1,2\n")
    [reject] = read('{"a": 1}\n{"a": "\0"}\n', "t.jsonl").rejects
    assert (reject["row"], "a NUL byte at character 8" in reject["reason"]) == (2, True)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_wide_characters_are_not_taken_for_stray_nuls(read, encoding):
    with pytest.raises(ShardwrightError, match="--encoding"):
        read("a,b\n1,2\n".encode(encoding))


FILLER = [f"{n},5" for n in range(600)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (table("3,1", "7", "3,10"), "'3,1' and '3,10'"),
        (table("1.1", "1.2", "1.10"), "'1.1' and '1.10'"),
        (table(*FILLER, "3,50"), "would lose their last zeros"),
        (table("1.5", "2,5"), "'1.5' and '2,5', with both marks"),
        (table(*FILLER, "2.5"), "with both marks"),
        ('a,b\n"3,1",0.5\n"2,14",1.5\n', "other columns have decimal points"),
        (
            "a;b\n0.5;1,5\n1.234;2,5\n".replace("0.5;1,5\n", "1;1,5\n" * 200 + "0.5;1\n"),
            "thousands",
        ),
        ('a,b\n1.234,"3,1"\n', "'1.234', whose point may mark decimals or thousands"),
        (table("987", "1.250"), "'1.250', whose point may mark decimals or thousands"),
        (table("1.200", "12.000"), "'1.200', whose point may mark decimals or thousands"),
    ],
    ids=range(10),
)
@pytest.mark.parametrize("block", [16, 10**6])
def test_a_doubtful_mark_is_asked_about(read, monkeypatch, block, content, message):
    monkeypatch.setattr(lines, "BLOCK_SIZE", max(block, len(content) // 20))
    with pytest.raises(ShardwrightError, match=f"column a has .*{message.lstrip(chr(39))}"):
        read(content, size=len(content) // 2)
    texts = read(content, feature="a:text")
    assert all(cell in content.encode() for cell in column(texts))


def test_the_answers_about_a_mark(read):
    lists = 'a,b\n"3,1",0.5\n"3,10",1.5\n'
    assert column(read(lists, decimal=".")) == [b"3,1", b"3,10"]
    assert [column(read(lists, decimal=","), name) for name in "ab"] == [[3.1, 3.1], [0.5, 1.5]]
    assert column(read(table("1.1", "1.10"), decimal=".")) == [1.1, 1.1]
    assert column(read(table("987", "1.250"), decimal=",")) == [987, 1250]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["0.10", "1.20", "2"], [0.1, 1.2, 2]),
        (["0.5", "0.25", "1.50"], [0.5, 0.25, 1.5]),
        (["1,5", "1.234", "1.234,5"], [1.5, 1234, 1234.5]),
        (["1.125", "0.125", "2"], [1.125, 0.125, 2]),
    ],
)
def test_a_column_that_agrees_is_read(read, cells, numbers):
    assert column(read(table(*cells))) == numbers


def test_files_may_differ_in_their_marks(read):
    assert column(read({"de.csv": table("1,5"), "en.csv": table("2.5")})) == [1.5, 2.5]


def test_decimals_that_merge_are_warned_of(read):
    assert "one number in a ('1.5' and '1.50')" in read(table("1.5", "1.50", "0.05")).warnings


def test_a_given_schema_does_not_make_thousands_of_decimals(read):
    given = Schema(read(table("0.5")).schema.columns)
    with pytest.raises(ShardwrightError, match=r"t\.csv: column a has '0\.5' and '1\.234'"):
        read(table("0.5", "1.234"), given=given, decimal=",")


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$1,234.50", "-$5.00", "($2.25)", "$ (3.00)", "0"], [1234.5, -5, -2.25, -3, 0]),
        (["12%", "7.5 %", "-1%", "0"], [0.12, 0.075, -0.01, 0]),
        (["1.234,50\u00a0€", "-0,75 €"], [1234.5, -0.75]),
        (["12,5%", "3%"], [0.125, 0.03]),
        (["£5", "£20"], [5, 20]),
        (["CHF 1'200.50", "CHF 3.00"], [1200.5, 3]),
        (["R$ 9,90", "NA"], [9.9, None]),
    ],
    ids=lambda values: str(values[0]),
)
def test_amounts_are_warned_of_and_read_on_request(read, cells, numbers):
    as_text = read(table(*cells))
    assert as_text.types["a"] == "text"
    assert "money or percentages, so are text: a (" in as_text.warnings
    assert column(read(table(*cells), amounts=True)) == numbers


def test_amounts_leave_text_alone_and_mix_no_units(read):
    assert column(read(table("$5", "100% wool"), amounts=True)) == [b"$5", b"100% wool"]
    for cells, message in (["$5", "€5"], r"\$ and €"), (["12%", "12"], "% and numbers without"):
        with pytest.raises(ShardwrightError, match=f"column a mixes {message}"):
            read(table(*cells), amounts=True)
