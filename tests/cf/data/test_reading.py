"""Rating files, as people save them, give the right table or a message that names the cause."""

import re
from datetime import datetime

import polars as pl
import pytest

from ptree.readers import columns
from ptree.readers.column_roles import match_columns
from ptree.readers.delimited import parse
from ptree_cf.reading.ratings import read_ratings, read_table

ROWS = [(1, 10, 4.5), (2, 20, 0.0), (1, 30, -3.0)]
CLEAN = "user,item,rating\n1,10,4.5\n2,20,0\n1,30,-3\n"
BARE = CLEAN.partition("\n")[2]
EPOCH = 964982703

pytestmark = pytest.mark.native


def parse_in_small_blocks(text, dialect, wanted):
    start = dialect.first.start
    lines = iter(re.findall("(?:.*\n){1,2}", text.whole()[start:]))
    return parse(
        text._replace(blocks=lines), dialect._replace(first=dialect.first._replace(start=0)), wanted
    )


@pytest.fixture(params=["one block", "blocks of two lines"])
def read(request, tmp_path, monkeypatch):
    if request.param == "blocks of two lines":
        monkeypatch.setattr(columns, "parse", parse_in_small_blocks)

    def read(text, **options):
        path = tmp_path / "ratings [1]*.csv"
        path.write_bytes(text.encode())
        return read_table(path, **options)

    return read


@pytest.mark.parametrize("text", [CLEAN, BARE], ids=["header", "bare"])
@pytest.mark.parametrize("separator", [",", "\t", ";", "|", "::", " ", "   ", ", ", " ; "])
@pytest.mark.parametrize("quoted", [False, True])
def test_separators(read, text, separator, quoted):
    if quoted:
        text = re.sub(r"[^,\n]+", r'"\g<0>"', text)
    table = read(text.replace(",", separator))
    assert table.schema == {"user": pl.Int64, "item": pl.Int64, "rating": pl.Float64}
    assert table.rows() == ROWS


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        BARE.replace("\n", "\r"),
        CLEAN.rstrip(),
        "\n" + CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "\n  \n") + ",,\n,\n",
        CLEAN.replace("\n", ",\n"),
        BARE.replace("\n", ",\n"),
        "user,item,rating\n" + BARE.replace("\n", ",\n"),
        "user,item,rating,\n" + BARE,
        "User item ratings\n\n" + CLEAN,
        "Ratings,,\nExported,2024,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        BARE.replace(",", ";").replace(".", ","),
        BARE.replace(",", " ").replace(".", ","),
        CLEAN.replace("4.5", '"4,5"'),
        "  1   10  4.5 \n  2 \t 20    0\n  1   30   -3\n",
        "SCORE,Movie_ID,Customer ID\n4.5,10,1\n0,20,2\n-3,30,1\n",
        ",userId,title,movieId,rating\n0,1,A,10,4.5\n1,2,,20,0\n2,1,C,30,-3\n",
        'user,item,rating,text\n1,10,4.5,"a,\n\n9,9,9,""b"""\n2,20,0,12" disc\n1,30,-3,\n',
    ],
)
def test_same_result_as_a_clean_file(read, text):
    assert read(text).rows() == ROWS


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "7"],
        ["NA", "null"],
        ["1", "+2"],
        ["0", "-0"],
        ["1", "1.5"],
        ["1", "1.000"],
        ["1", "9223372036854775808"],
        ["Amélie", "Léon 2"],
        ["x^2", '"Weird Al" live'],
    ],
)
@pytest.mark.parametrize("separator", [",", "\t", "::"])
def test_ids_that_would_change_stay_text(read, ids, separator):
    table = read("".join(f"1{separator}{each}{separator}4\n" for each in ids))
    assert table.rows() == [(1, each, 4.0) for each in ids]


def test_separators_inside_ids(read):
    assert read('a,"Good, The",4\nb,"x::""y""",5\n')["item"].to_list() == ["Good, The", 'x::"y"']
    assert read("a\tGood, The\t4\nb\tBad, The\t5\n")["item"].to_list() == ["Good, The", "Bad, The"]
    assert read("user 1,item 2\nuser 3,item 4\n").row(0) == ("user 1", "item 2")


def test_na_above_numbers_is_an_id_and_not_a_header(read):
    assert read("NA,x,3\n1,y,4\n").rows() == [("NA", "x", 3), ("1", "y", 4)]


def test_one_late_id_makes_the_column_text(read):
    assert read("1,7,3\n" * 150 + "1,007,3\n")["item"][-2:].to_list() == ["7", "007"]


@pytest.mark.parametrize("item", ["9007199254740992.0", "9.78E+12"])
def test_ids_that_went_through_floats(read, item):
    with pytest.warns(UserWarning, match="item ids such as .* were saved as floats"):
        assert read(f"1,{item},3\n")["item"][0] == item


def test_forced_id_types(read):
    assert read(CLEAN, id_types=(int, str)).row(0) == (1, "10", 4.5)
    with pytest.raises(ValueError, match="line 5: the item ids must be plain integers, but '007'"):
        read(CLEAN + "1,007,3\n", id_types=(int, int))
    with pytest.raises(TypeError, match="id_types must be a pair of int or str"):
        read(CLEAN, id_types=(int, float))


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (EPOCH, EPOCH),
        (f"{EPOCH}.0", EPOCH),
        (EPOCH * 1000, EPOCH * 1000),
        ("2024-02-01", datetime(2024, 2, 1)),
        ("2024-02-01 10:30", datetime(2024, 2, 1, 10, 30)),
        ("2024-02-01T10:30:05.25", datetime(2024, 2, 1, 10, 30, 5, 250000)),
        ("2024-02-01 10:30:05 UTC", datetime(2024, 2, 1, 10, 30, 5)),
        ("13/2/2024", datetime(2024, 2, 13)),
        ("2024-02-01T10:30:05Z", datetime(2024, 2, 1, 10, 30, 5)),
        ("2024-02-01T10:30:05+02:00", datetime(2024, 2, 1, 8, 30, 5)),
    ],
)
@pytest.mark.parametrize("header", ["", "user,item,rating,date\n"])
def test_times(read, header, written, expected):
    assert read(f"{header}1,2,3,{written}\n").rows() == [(1, 2, 3.0, expected)]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("1,2\n", {}, {"user": 1, "item": 2}),
        ("1,2,\n", {}, {"user": 1, "item": 2}),
        ("customer,product,quantity,store\n1,2,3,4\n", {}, {"user": 1, "item": 2}),
        ("user,item,rting\n1,2,3\n", {"rating": False}, {"user": 1, "item": 2}),
        ("user,item,rting\n1,2,3\n", {"rating": "rting"}, {"user": 1, "item": 2, "rating": 3}),
        ("Title\nWho,What\na,b\n", {"user": "who", "item": "What"}, {"user": "a", "item": "b"}),
        (
            "a,b,c\n1,2,3\n",
            {"user": 2, "item": 1, "rating": 3},
            {"user": 2, "item": 1, "rating": 3},
        ),
        ("1,2,3\n", {"user": "2", "item": "1"}, {"user": 2, "item": 1, "rating": 3}),
        (f"1,2,{EPOCH}\n", {"time": 3}, {"user": 1, "item": 2, "time": EPOCH}),
        ("1,2,3,good\n", {"time": False}, {"user": 1, "item": 2, "rating": 3}),
        ("1,2,3,4,5\n", {"user": 1, "item": 3, "rating": 5}, {"user": 1, "item": 3, "rating": 5}),
    ],
)
def test_choice_of_columns(read, text, options, expected):
    assert read(text, **options).to_dicts() == [expected]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "no rows"),
        ("\n ,, \n", {}, "no rows"),
        ("user,item,rating\n", {}, "a header but no rows"),
        ("user,item,rating\n1,2\n" + BARE, {}, "line 2 has 2 field(s), not 3"),
        ("user,item,rating\n1,2,3,5\n1,3,4,5\n", {}, "line 2 has 4 field(s), not 3"),
        ('user,item,rating\n1,"Heat,4\n2,Up,5\n3,12",3\n', {}, "line 2 opens a quote"),
        ("user,book,5\nann,film,3\n", {}, "a header? If not, add one"),
        ("user;item;rating\n1;1;1.200\n1;2;3\n1;3;3,5\n", {}, "line 2: the point in '1.200'"),
        ("1\n2\n", {}, "line 1 has one field"),
        ("user,item,rting\n1,2,3\n", {}, "Pass rating='rting'"),
        ("user,item,Rating (1-5)\n1,2,3\n", {}, "Pass rating='Rating (1-5)'"),
        ("who,what,stars\n1,2,3\n", {}, "name it with user="),
        ("who,x\n1,y\n", {"user": 1, "item": 2}, "is line 1, ['who', 'x'], a header?"),
        ("a,b\n1,2\n", {}, "name it with user="),
        ("user,movie,book\n1,2,3\n", {}, "'movie' or 'book': choose with item="),
        ("1 2 3\n4 5\n6 7 8 9\n", {}, "line 2 has 2 field(s) but line 1 has 3"),
        ("1,2\n" + BARE, {}, "line 2 has 3 field(s) but line 1 has 2"),
        ("1,2,3,4,5\n", {}, "5 fields and no header"),
        (f"1,2,{EPOCH},4\n", {"time": 3}, "rating="),
        (f"1,2,{EPOCH}\n", {}, "pass time=3 or rating=3"),
        ("0,1,2,4\n", {}, "column 4 does not look like times"),
        (BARE + CLEAN, {}, "line 1 looks like data"),
        ("user,item\n1,2\nuser,item\n3,4\n", {}, "line 3: the header is repeated"),
        (CLEAN + "Total,60,1.5\n", {}, "line 5 is a row of totals"),
        (CLEAN, {"rating": "stars"}, "rating='stars' must name one of the columns"),
        (BARE, {"user": 0}, "user=0 must name one of the columns"),
        (CLEAN, {"user": 1, "item": 1}, "item=1 names a column that another option has taken"),
        ("user,item,rating\n1,2,\n", {}, "every rating is empty"),
        ("user,item,date\n1,2,01/02/2024\n", {}, "line 2: cannot read the time '01/02/2024'"),
        ("user,item,date\n1,2,2024-02-01\n1,3,01-02-03\n", {}, "line 3: cannot read the time"),
        ("user,item,time\n1,2,5\n1,3,\n", {}, "line 3: the time is missing"),
        ('user,item,rating,text\n1,2,3,"a\nb"\n1,3,x,c\n', {}, "line 4: the rating 'x'"),
    ],
)
def test_unclear_files_are_refused(read, text, options, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        read(text, **options)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,2,good", ": the rating 'good' is not a finite number"),
        ("1,2,NaN", ": the rating 'NaN' is not"),
        ("1,2,-inf", ": the rating '-inf' is not"),
        ('1,2,"1,234"', ": the comma in '1,234' could mark"),
        (",2,3", ": the user id is missing"),
        ('1,"",3', ": the item id is missing"),
        ("1, ,", ": the item id is missing"),
        ("1,2", " has 2 field(s), not 3"),
        ("1,2,3,5", " has 4 field(s), not 3"),
    ],
)
def test_a_bad_row_is_reported_with_file_and_line(read, row, message):
    with pytest.raises(ValueError, match=re.escape(f"ratings [1]*.csv: line 8{message}")):
        read(f"Title\n\n{CLEAN}\n{row}\n{BARE}")


def test_empty_ratings_are_left_out_and_counted(read):
    with pytest.warns(UserWarning, match="left out 2 of 5 rows .* first at line 5"):
        assert read(CLEAN + "3,10,\n3,20, \n").rows() == ROWS


def test_files_that_cannot_be_read(tmp_path):
    path = tmp_path / "ratings.csv"
    with pytest.raises(FileNotFoundError):
        read_table(path)
    path.write_text("1,Amélie,5\n", encoding="latin-1")
    with pytest.raises(ValueError, match="not UTF-8"):
        read_table(path)


def test_match_columns():
    names = ["Book-Rating", "title", "ISBN", "User ID", "username", "Timestamp"]
    expected = {"user": "User ID", "item": "ISBN", "rating": "Book-Rating", "time": "Timestamp"}
    assert match_columns(names) == expected
    assert match_columns(names, item=2) == expected | {"item": "title"}
    with pytest.raises(ValueError, match="name it with item="):
        match_columns(["user", "thing"])


def test_read_ratings_takes_id_types_and_duplicates(tmp_path):
    (tmp_path / "train").write_text("1,007,4\n1,7,2\n")
    (tmp_path / "test").write_text("1,7,3\n1,7,5\n")
    train = read_ratings(tmp_path / "train")
    test = read_ratings(tmp_path / "test", like=train, duplicates="mean")
    assert test.to_frame().rows() == [(1, "7", 4.0)]


@pytest.mark.parametrize(
    ("name", "count", "third"),
    [
        ("ml-latest-small/ratings.csv", 100_836, (1, 6, 4.0, 964982224)),
        ("movietweetings-100k/ratings.dat", 100_000, (2, "0104257", 8.0, 1364690142)),
        ("ml-100k/u.data", 100_000, (22, 377, 1.0, 878887116)),
    ],
)
def test_published_files(data, name, count, third):
    table = read_table(data(name))
    assert table.columns == ["user", "item", "rating", "time"]
    assert (len(table), table.row(2)) == (count, third)
