"""Files with a row for each user: matrices of ratings, and lines of a user's items."""

import pandas as pd
import polars as pl
import pytest

import ptree_cf as cf

CELLS = [(1, 1, 5), (1, 3, 1), (2, 2, 4), (2, 4, 2), (3, 1, 3), (3, 2, 3), (3, 4, 1)]
PIVOT = "user,1,2,3,4\n1,5,,1,\n2,,4,,2\n3,3,3,,1\n"


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "file.csv").write_text(text)
        return sorted(cf.read_ratings(tmp_path / "file.csv", **options).to_frame().rows())

    return read


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (PIVOT, {}),
        (PIVOT.removeprefix("user"), {}),
        (PIVOT.replace(",", "\t"), {}),
        (",userId,1,2,3,4\n0,1,5,NA,1,NA\n1,2,NA,4,NA,2\n2,3,3,3,NA,1\n", {}),
        ("movieId,1,2,3\n1,5,,3\n2,,4,3\n3,1,,\n4,,2,1\n", {}),
        ("2,5,99,1,99\n2,99,4,99.00,2\n3,3,3,99,1\n", {"missing": 99}),
        ("5 0 1 0\n0 4 0 2\n3 3 0 1\n", {"missing": 0, "user": False}),
        ("1,5,,1,\n2,,4,,2\n3,3,3,,1\n", {"user": 1}),
    ],
)
def test_a_matrix_is_refused_with_its_option_and_read_with_it(read, text, options):
    with pytest.raises(ValueError, match="wide=True") as refusal:
        read(text)
    assert "baskets" not in str(refusal.value)
    assert read(text, wide=True, **options) == CELLS


def test_a_matrix_with_names(read):
    text = "Name;Up;Book\nann;4,5;\nbob;;3\n"
    assert read(text, wide=True) == [("ann", "Up", 4.5), ("bob", "Book", 3)]
    assert read("user,a,b\n1,0,1\n2,1,0\n", wide=True, missing=0, rating=False) == [
        (1, "b"),
        (2, "a"),
    ]


def test_a_matrix_as_parquet_or_a_frame(tmp_path):
    long = pd.DataFrame(CELLS, columns=["user", "item", "rating"])
    pivot = long.pivot_table("rating", "user", "item")
    frame = pl.read_csv(PIVOT.encode())
    frame.write_parquet(tmp_path / "m.parquet")
    for ratings in (
        cf.Ratings.from_frame(pivot, wide=True),
        cf.Ratings.from_frame(pivot.T.fillna(-1), wide=True, missing=-1),
        cf.Ratings.from_frame(frame, wide=True),
        cf.read_ratings(tmp_path / "m.parquet", wide=True),
    ):
        assert sorted(ratings.to_frame().rows()) == CELLS


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("user,a,b\n1,99,2\n2,3,1\n", {"wide": True}, "missing=99"),
        ("user,a,b\n1,0,2\n2,3,0\n", {"wide": True}, "missing=0"),
        ("5,,1\n4,2,\n1,5,\n", {"wide": True}, "user=1 if so, or user=False"),
        ("user,a,b\n1,,2\n2,good,\n", {"wide": True}, "line 3: the rating 'good'"),
        ("user,1,2\n1,5,3\n2,4,4\n", {}, "wide=True"),
        ("1\t7 8\n2\t9\n", {}, "sequences=True"),
        ("user,10,,30\n1,5,2,\n2,,3,1\n", {"wide": True}, "column 3 has ratings but no heading"),
        ("who,30,10\nann,5,\nbob,,3\n", {"wide": True}, "header=True"),
        ("My export\n1 7 8\n2 9\n", {"sequences": True}, "header=True"),
        (PIVOT, {"missing": 99}, "wide=True as well"),
        (PIVOT, {"wide": True, "time": 2}, "no time column"),
        ("1 2 3\n", {"sequences": True, "user": 2}, "takes no user="),
    ],
)
def test_refusals(read, text, options, message):
    with pytest.raises(ValueError, match=message):
        read(text, **options)


@pytest.mark.parametrize(
    "text",
    [
        "1 7 8 1\n2 8\n3 9 7\n",
        "1,7,8,1\r\n2,8,\r\n\r\n3,9,7\r\n",
        "1\t7 8 1\n2\t8\n3\t9 7\n",
        'user_id,items\n1,"[7, 8, 1]"\n2,[8]\n3,"[9, 7]"\n',
    ],
)
def test_lines_of_a_user_and_their_items(read, text):
    assert read(text, sequences=True) == [(1, 1), (1, 7), (1, 8), (2, 8), (3, 7), (3, 9)]


def test_an_item_with_spaces_stays_whole(read):
    assert read("ann\tgreen tea, nuts\nbob\tjam\n", sequences=True) == [
        ("ann", "green tea"),
        ("ann", "nuts"),
        ("bob", "jam"),
    ]


def test_the_message_for_numbered_lines_names_only_sequences(read):
    with pytest.raises(ValueError, match="sequences=True") as refusal:
        read("1 7 8 1\n2 8\n3 9 7\n")
    assert "baskets" not in str(refusal.value)


def test_numbered_lines_are_not_quietly_read_as_baskets(tmp_path):
    (tmp_path / "lines.txt").write_text(
        "".join(f"{at} 70{' 80' * (at % 3)}\n" for at in range(1, 30))
    )
    with pytest.raises(ValueError, match="sequences=True"):
        cf.read_baskets(tmp_path / "lines.txt")
