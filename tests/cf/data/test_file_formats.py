"""Quoting, archives, folders of Parquet, JSON, Excel, and the messages for files not read."""

import csv
import gzip
import json
import tarfile
import zipfile
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import ptree
import ptree_cf as cf
from ptree._util import memory
from ptree.cli import main as ptree_main
from ptree.mining import frequent_itemsets
from ptree.readers import source, typed_files
from ptree.readers.tables import read_frame
from ptree_cf.cli import main as cf_main
from ptree_cf.reading import read_table

READERS = [cf.read_ratings, cf.read_items, cf.read_baskets, ptree.read_table, frequent_itemsets]
RATINGS = pl.DataFrame({"user": [1, 2, 3], "item": [7, 8, 7], "rating": [4.0, 4.5, 4.0]})


@pytest.fixture(autouse=True)
def _in_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, pl.DataFrame):
        content.write_parquet(path)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def workbook(name, **sheets):
    with xlsxwriter.Workbook(name, {"default_date_format": "yyyy-mm-dd"}) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    return name


def rows_of(ratings):
    return sorted(ratings.to_frame().rows())


@pytest.mark.parametrize("mark", ",;\t")
@pytest.mark.parametrize(
    "title",
    ['The "Quiet" Bay', 'Say "When"; Then, Stop', '12"', '"', 'a"; b', 'a\\b "c"', '"a"\nb'],
)
def test_backslash_quotes_are_read_as_csv_wrote_them(mark, title):
    rows = [("1X", "Low Sun", "Anon"), ("2X", title, "Lee"), ("3X", "Dusk", "Kay")]
    with open("books.csv", "w", newline="") as file:
        options = {"escapechar": "\\", "doublequote": False, "quoting": csv.QUOTE_ALL}
        csv.writer(file, delimiter=mark, **options).writerows([("isbn", "title", "by"), *rows])
    assert cf.read_items("books.csv").rows() == rows
    assert read_frame("books.csv", header=True).rows() == rows


@pytest.mark.parametrize("title", ["C:\\films\\", 'say \\"hi\\"', "a\\nb"])
def test_backslashes_in_standard_csv_are_kept(title):
    rows = [(1, title, "x"), (2, "two\nlines", title)]
    with open("items.csv", "w", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([("item", "title", "note"), *rows])
    assert cf.read_items("items.csv").rows() == rows


@pytest.mark.parametrize(
    "title", ["Heat\nAgain", "Heat, The\nAgain", "Heat\nThen, cold", "a\nb\tc\nd\te"]
)
@pytest.mark.parametrize("ids", [(1, 2), ("ab", "cd")])
@pytest.mark.parametrize("step", [1, -1])
def test_a_line_break_in_quotes_in_two_columns(title, ids, step):
    rows = list(zip(ids, [title, "Up"], strict=True))
    with open("items.csv", "w", newline="") as file:
        csv.writer(file).writerows(row[::step] for row in [("item", "title"), *rows])
    assert cf.read_items("items.csv").rows() == rows
    assert read_frame("items.csv", header=True).rows() == [row[::step] for row in rows]


def test_a_stray_quote_may_not_swallow_rows():
    with pytest.raises(ValueError, match="line 2 opens a quote"):
        cf.read_items(write("items.csv", 'item,title\n1,"Heat\n2,Disk 12"\n3,Up\n'))


@pytest.mark.parametrize("names", ["who,what", "V1,V2"])
def test_words_above_words_may_be_a_header(names):
    path = write("log.csv", f"{names}\nann,tea\nbob,jam\n")
    with pytest.raises(ValueError, match=r"a header\?.*header=False"):
        cf.read_ratings(path)
    who, what = names.split(",")
    rows = [("ann", "tea"), ("bob", "jam")]
    assert read_table(path, user=who, item=what).rows() == rows
    assert read_table(path, user=1, item=2, header=True).rows() == rows
    assert read_table(path, header=False).rows() == [(who, what), *rows]
    assert len(cf.read_ratings(path, header=False)) == 3


@pytest.mark.parametrize("text", ["u1,tea\nu2,jam", "A2X91,tea\nBQ77,jam", "ann,tea\nbob,tea"])
def test_a_first_row_that_is_plainly_data_needs_no_option(text):
    rows = [tuple(line.split(",")) for line in text.split()]
    assert read_table(write("log.csv", text)).rows() == rows


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(("name", "mode"), [("x.tar.gz", "w:gz"), ("x.tgz", "w:gz"), ("x", "w")])
def test_tar_archives_are_refused(read, name, mode):
    with tarfile.open(name, mode) as archive:
        archive.add(write("a.csv", "1,2\n3,4\n"))
    with pytest.raises(ValueError, match=r"tar archive|not text"):
        read(name)


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(("offset", "value"), [(8, 1), (10, 9)], ids=["encrypted", "Deflate64"])
def test_zips_that_python_cannot_unpack(read, offset, value):
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("data", "1,2\n")
    content = bytearray(Path("a.zip").read_bytes())
    content[content.index(b"PK\x01\x02") + offset] = value
    with pytest.raises(ValueError, match="unzip it first"):
        read(write("a.zip", bytes(content)))


@pytest.mark.parametrize("read", READERS)
def test_reading_stops_before_the_memory_runs_out(read, monkeypatch):
    monkeypatch.setattr(memory, "_SURELY_FITS", 0)
    monkeypatch.setattr(memory, "free_bytes", lambda: 100_000)
    monkeypatch.setattr(source, "_BLOCK", 4000)
    with pytest.raises(MemoryError, match=r"big\.gz beyond line \d,\d{3} "):
        read(write("big.gz", gzip.compress(b"user,item\n" + b"1,2\n" * 100_000)))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("tried", ["utf-8", "latin-1"])
def test_wide_text_is_told_its_own_encoding(encoding, tried):
    path = write("a.txt", "user\titem\n1\tthé\n".encode(encoding))
    for read in cf.read_ratings, cf.read_baskets, ptree.read_table:
        with pytest.raises(ValueError, match=f"encoding='{encoding}'"):
            read(path, encoding=tried)
    assert read_table(path, encoding=encoding).rows() == [(1, "thé")]


@pytest.mark.parametrize("tried", ["utf-8", "latin-1"])
def test_binary_files_are_not_told_to_try_an_encoding(tried):
    contents = [
        Path(write("p", RATINGS)).read_bytes(),
        gzip.compress(b"1,2\n"),
        bytes(range(256)) * 9,
    ]
    for content in [*contents, Path(workbook("b.xlsx", a=[[1, 2]])).read_bytes()]:
        with pytest.raises(ValueError, match="it is not text, and a file's name must give"):
            cf.read_baskets(write("a.csv", content), encoding=tried)


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("name", ["a.json", "a.txt"])
def test_one_json_object_is_not_a_table(read, indent, name):
    text = json.dumps({f"k{at}": at for at in range(500)}, indent=indent)
    with pytest.raises(ValueError, match=r"JSON|named columns"):
        read(write(name, text))


def test_latin_1_is_not_advised_or_obeyed_for_utf_8():
    with pytest.raises(ValueError, match=r"the rest is, so correct .*caf\\xe9"):
        cf.read_baskets(write("a.txt", "thé,crème\n".encode() * 3 + b"caf\xe9\n"))
    with pytest.raises(ValueError, match="encoding='utf-8'"):
        cf.read_baskets(write("a.txt", "\ufeffthé\n"), encoding="latin-1")


def test_stray_null_characters_do_not_make_a_file_binary():
    assert read_table(write("a.csv", "user,item,x\n" + "1,2,\0\n" * 9)).rows() == [(1, 2)] * 9


@pytest.mark.parametrize("bad", ['{"user": 2, "it', '{"user": NaN}', "5"])
def test_a_bad_line_of_json_is_named(bad):
    with pytest.raises(ValueError, match=r"a\.jsonl: line 3, .* is not a whole record"):
        cf.read_ratings(write("a.jsonl", f'{{"user": 1, "item": 2}}\n\n{bad}\n'))


def test_json_records_may_lack_keys_and_come_as_an_array():
    records = [{"user": 1, "item": "a"}] * 200 + [{"item": "b", "user": 2, "tags": {"x": [1]}}]
    lines = write("a.json", "\n".join(map(json.dumps, records)))
    for path in lines, write("b.json", json.dumps(records, indent=1)):
        assert read_table(path).rows() == [(1, "a")] * 200 + [(2, "b")]


def test_excel_cells_keep_their_values():
    rows = [
        ("007", 1 / 3, date(2024, 2, 1), datetime(2024, 2, 1), 2**40, True),
        ("8", 1e-12, date(2024, 2, 2), datetime(2024, 2, 2, 8, 30), 5, False),
    ]
    names = ["code", "share", "day", "at", "count", "ok"]
    frame = read_frame(workbook("a.xlsx", empty=[], data=[["My export"], [], names, *rows]))
    assert (frame.columns, frame.rows()) == (names, rows)


def test_a_workbook_of_several_sheets_needs_a_choice():
    path = workbook("a.xlsx", old=[["user", "item"], [1, 2]], new=[["user", "item"], [3, 4]])
    for read in cf.read_ratings, cf.read_items, cf.read_baskets, ptree.read_table:
        with pytest.raises(ValueError, match=r"\['old', 'new'\]: choose one with sheet="):
            read(path)
        with pytest.raises(ValueError, match="must name one of the sheets"):
            read(path, sheet="other")
        with pytest.raises(ValueError, match="takes no sheet="):
            read(write("a.csv", "user,item\n1,2\n"), sheet="new")
    assert rows_of(cf.read_ratings(path, sheet="new"))[0][:2] == (3, 4)
    assert ptree.read_table(path, sheet="new").rows().rows() == [(3, 4)]


def test_text_that_is_named_xls_is_text():
    assert read_table(write("a.xls", "user\titem\n1\t2\n")).rows() == [(1, 2)]


def each_parquet_reader(path):
    yield rows_of(cf.read_ratings(path))
    yield sorted(ptree.read_table(path).rows().select("user", "item", "rating").rows())
    cf.shard_ratings(path, "shards", shards=1)
    yield rows_of(cf.load(next(Path("shards").glob("*.ptree"))))


@pytest.mark.parametrize("name", ["p.parq", "000000_0", "p.parquet.gzip", "p.parquet.gz", "p.pq"])
def test_every_part_of_a_folder_is_read(name):
    write("t/part-0.snappy.parquet", RATINGS[:1])
    write(f"t/{name}", RATINGS[1:])
    write("t/_SUCCESS", "")
    write("t/README", "Ratings")
    assert list(each_parquet_reader("t")) == [RATINGS.rows()] * 3


def test_partitions_have_one_type():
    for (rating,), part in RATINGS.group_by("rating"):
        write(f"t/rating={rating:g}/day=2024-01-02/0.parquet", part.drop("rating"))
    frame = read_frame("t").sort("user")
    assert frame.rows() == [(*row, date(2024, 1, 2)) for row in RATINGS.rows()]
    assert [[row[:3] for row in rows] for rows in each_parquet_reader("t")] == [RATINGS.rows()] * 3


@pytest.mark.parametrize(
    "parts",
    [
        {"user=7": {"item": [1], "rating": [4]}, "user=x": {"item": [1], "rating": [3]}},
        {
            "n=1": {"user": [1], "item": [1], "rating": [4]},
            "n=2": {"user": ["x"], "item": [1], "rating": [3]},
        },
    ],
)
def test_shards_take_the_partitions_that_read_ratings_takes(parts):
    for folder, columns in parts.items():
        write(f"t/{folder}/0.parquet", pl.DataFrame(columns))
    read, _, sharded = each_parquet_reader("t")
    assert read == sharded
    assert [row[1:] for row in read] == [(1, 4.0), (1, 3.0)]


def test_shards_take_a_part_with_no_ratings():
    write("t/rating=4/0.parquet", RATINGS[:2, :2])
    write("t/rating=__HIVE_DEFAULT_PARTITION__/0.parquet", RATINGS[2:, :2])
    with pytest.warns(UserWarning, match="left out 1 "):
        read, _, sharded = each_parquet_reader("t")
    assert read == sharded == [(1, 7, 4.0), (2, 8, 4.0)]


def test_folders_above_the_path_are_not_columns():
    write("rating=4/t/0.parquet", RATINGS[:, :2])
    write("rating=5/0.parquet", RATINGS[:, :2])
    for path in "rating=4/t", "rating=5", "rating=5/0.parquet":
        assert read_table(path).columns == read_frame(path).columns == ["user", "item"]


@pytest.mark.parametrize("log", ["_delta_log/0.json", "metadata/v1.metadata.json", ".hoodie/x"])
@pytest.mark.parametrize("path", ["t", "t/day=1"])
def test_tables_with_a_log_are_refused(log, path):
    write("t/day=1/0.parquet", RATINGS)
    write(f"t/{log}", "{}")
    for read in cf.read_ratings, ptree.read_table, lambda path: cf.shard_ratings(path, "out"):
        with pytest.raises(ValueError, match="deleted rows"):
            read(path)


def test_epochs_and_datetimes_are_not_merged():
    write("t/0.parquet", RATINGS[:1].with_columns(time=1_700_000_000))
    write("t/1.parquet", RATINGS[1:].with_columns(time=datetime(2020, 1, 1)))
    texts = [write("a.csv", "1,2,3,1700000000\n"), write("b.csv", "2,2,3,2020-01-01\n")]
    for path in "t", texts:
        with pytest.raises(ValueError, match="types do not agree"):
            cf.read_ratings(path)
    with pytest.raises(ValueError, match="types do not agree"):
        cf.shard_ratings("t", "out")


def test_whole_decimals_are_ids():
    users = pl.Series("user", map(Decimal, [1, 2, 3]), pl.Decimal(38, 0))
    path = write("a.parquet", RATINGS.with_columns(users))
    assert list(each_parquet_reader(path)) == [RATINGS.rows()] * 3


def test_ordered_categories_keep_their_order(monkeypatch):
    sizes = pd.Categorical(["L", "S", None, "M"], ["S", "M", "L", "XL"], ordered=True)
    pd.DataFrame({"size": sizes}).to_parquet("a.parquet", row_group_size=2)
    column = ptree.read_table("a.parquet")["size"]
    assert (column.min(), column.max(), (column > "S").count()) == ("S", "L", 2)
    monkeypatch.setattr(typed_files, "find_spec", lambda name: None)
    with pytest.raises(ValueError, match="pip install pyarrow"):
        ptree.read_table("a.parquet")


@pytest.mark.parametrize("name", ["^a$", "*", "^.*$"])
@pytest.mark.parametrize("suffix", ["csv", "parquet", "ndjson"])
def test_a_name_is_not_a_pattern(name, suffix):
    frame = pl.DataFrame({"a": [5, 6], name: [1.5, 2.5], "user": [1, 2], "item": [3, 4]})
    getattr(frame, f"write_{suffix}")(path := f"a.{suffix}")
    assert read_frame(path).equals(frame)
    assert read_frame([path, path], columns=[name]).rows() == [(1.5,), (2.5,)] * 2
    assert ptree.read_table(path).rows().equals(frame)
    assert read_table(path, rating=name).rows() == [(1, 3, 1.5), (2, 4, 2.5)]
    assert cf.read_items(path)[name].to_list() == [1.5, 2.5]
    assert len(frequent_itemsets(path, min_count=1, form="columns", max_size=1)) == 8


def test_an_error_in_several_files_names_the_file_and_its_own_line():
    paths = [
        write("a.csv", "user,item,rating\n1,2,3\n"),
        write("b.csv", "item;user;rating\n4;5;x\n"),
    ]
    with pytest.raises(ValueError, match=r"^b\.csv: line 2: the rating 'x'"):
        cf.read_ratings(paths)
    with pytest.raises(ValueError, match=r"^c\.csv: it has \['user', 'item'\], but others"):
        cf.read_ratings([paths[0], write("c.csv", "user,item\n1,2\n")])


def test_the_commands_take_several_files_a_sheet_and_a_folder(capsys):
    def output(*arguments):
        assert ptree_main([*arguments, "--format", "csv"]) == 0
        return capsys.readouterr().out.splitlines()[1:]

    rows = [["order", "item"], [1, "tea"], [1, "jam"], [2, "tea"]]
    book = workbook("a.xlsx", notes=[["x"]], sales=rows)
    paths = write("a.csv", "order,item\n1,tea\n1,jam\n"), write("b.csv", "item,order\ntea,2\n")
    write("t/0.parquet", pl.DataFrame(rows[1:], rows[0], orient="row"))
    for given in paths, [book, "--sheet", "sales"], ["t"]:
        assert output("query", *given, "--sum", "order") == ["3,4"]
        (itemset,) = output("rules", *given, "--itemsets", "--min-count", "2")
        assert itemset.startswith("tea,2")
    assert ptree_main(["rules", write("c", "a b\nc\n"), write("d", "a b\nd\n")]) == 1
    assert "can only be read alone" in capsys.readouterr().err
    assert cf_main(["fit", write("log.csv", "ann,tea\nbob,jam\n"), "-o", "m"]) == 1
    assert "--no-header" in capsys.readouterr().err
    assert cf_main(["fit", "log.csv", "--no-header", "-o", "m"]) == 0
    assert list(cf.load("m").ratings.users) == ["ann", "bob"]
