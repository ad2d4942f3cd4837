"""The same baskets, in every shape in which people keep them, give the same itemsets."""

import json
from collections import Counter
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

import ptree
import ptree_cf as cf
from ptree.cli import main
from ptree.mining import association_rules, frequent_itemsets

ITEMS = ["tea", "book", "milk", "rye bread"]
BASKETS = [
    *[["tea", "milk"], ["milk", "book", "tea"], ["rye bread"], ["tea"], ["book", "rye bread"]] * 2,
    ["milk", "tea"],
    ["tea", "rye bread"],
]
PAIRS = [(100 + at, item) for at, basket in enumerate(BASKETS) for item in basket]
FLAGS = pd.DataFrame({item: [item in basket for basket in BASKETS] for item in ITEMS})
ONES = FLAGS.astype(int)
COUNTS = ONES.mul(np.arange(len(ONES)) % 3 + 1, axis=0)
IDS = list(range(100, 100 + len(BASKETS)))
SLOTS = pd.DataFrame([basket + [None] * (3 - len(basket)) for basket in BASKETS])
HEADED = SLOTS.set_axis(["Item 1", "Item 2", "Item 3"], axis=1)
# Each of three shoppers counts their own visits from 0.
VISITS = pd.DataFrame(
    [(f"u{at % 3}", (at - 100) // 3, item) for at, item in PAIRS],
    columns=["user", "basket", "item"],
)
ORDERS = pd.DataFrame(
    [(str(at), f"S{ITEMS.index(item)}", item, 2, at % 4 or None) for at, item in PAIRS]
    + [("C900", "S0", "tea", -2, 1), ("102", "S2", "milk", 0, 2), ("103", "S9", None, -1, 3)],
    columns=["InvoiceNo", "StockCode", "Description", "Quantity", "CustomerID"],
)


def by_counting(baskets):
    subsets = (combinations(sorted(each), size) for each in baskets for size in (1, 2, 3))
    return dict(Counter(items for each in subsets for items in each))


def mined(source, **options):
    found = frequent_itemsets(source, min_count=1, **options)
    return {tuple(sorted(items)): count for items, count in found.rows()}


def lines(form=",".join):
    return "".join(form(basket) + "\n" for basket in BASKETS)


def saved(text):
    Path("file.csv").write_text(text)
    return "file.csv"


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


EXPECTED = by_counting(BASKETS)
FRAMES = {
    "ones": ONES,
    "floats": FLAGS.astype(float),
    "ones and blanks": ONES.replace(0, np.nan),
    "yes and no": FLAGS.replace({True: "Yes", False: "No"}),
    "ones after an index": ONES.reset_index(),
    "flags after an order": pd.concat([pd.Series(IDS, name="order_id"), FLAGS], axis=1),
    "ones after any id": pd.concat([pd.Series(IDS, name="ref"), ONES], axis=1),
    "ones before a customer": ONES.assign(customer=[f"c{at % 2}" for at in IDS]),
    "item headings": HEADED,
    "item headings after a size": pd.concat(
        [SLOTS.count(axis=1).rename("Item(s)"), HEADED], axis=1
    ),
    "positions": SLOTS,
    "joined": pd.DataFrame({"order": IDS, "items": map(", ".join, BASKETS)}),
    "joined alone": pd.DataFrame({"items": map(",".join, BASKETS)}),
    "printed lists": pd.DataFrame({"tid": IDS, "products": map(str, BASKETS)}),
    "visits": VISITS,
    "plural": pd.DataFrame(PAIRS, columns=["transaction_number", "items"]).assign(
        date="2021-03-01"
    ),
}


@pytest.mark.parametrize("name", FRAMES)
def test_a_frame_and_its_files_give_the_same_baskets(name):
    frame = FRAMES[name]
    columns = {str(c): [None if pd.isna(v) else v for v in frame[c]] for c in frame}
    pl.DataFrame(columns).write_parquet("file.parquet")
    assert mined(frame) == EXPECTED
    assert mined(ptree.Table(frame)) == EXPECTED
    assert mined("file.parquet") == EXPECTED
    assert mined(saved(frame.to_csv(index=False))) == EXPECTED
    assert mined(saved("# Exported today\n" + frame.to_csv(index=False, sep=";"))) == EXPECTED
    if name not in ("ones after an index", "item headings after a size"):
        assert mined(saved(frame.to_csv())) == EXPECTED


@pytest.mark.parametrize(
    "source",
    [
        pl.DataFrame({"id": IDS, "bought": BASKETS}),
        pd.DataFrame({"customer": 7, "bought": BASKETS}),
        pd.DataFrame(PAIRS, columns=["order_id", "product"]).set_index("order_id"),
        pd.DataFrame([pair[::-1] for pair in PAIRS], columns=["product", "ref"]),
        ONES.to_dict("records"),
        [{"order": at, "item": item} for at, item in PAIRS],
        [{"jam": 0} | dict.fromkeys(basket, 2) for basket in BASKETS],
        [basket + [""] * (3 - len(basket)) for basket in BASKETS],
    ],
)
def test_other_objects(source):
    assert mined(source) == EXPECTED


@pytest.mark.parametrize(
    "convert", [np.array, np.ndarray.tolist, np.float32, np.bool_, scipy.sparse.csr_array]
)
def test_a_matrix_without_names_has_its_positions_for_items(convert):
    positions = [[str(ITEMS.index(item)) for item in basket] for basket in BASKETS]
    assert mined(convert(ONES.to_numpy())) == by_counting(positions)


def test_a_matrix_gives_no_rules_about_absences():
    expected = association_rules(FLAGS)
    assert association_rules(saved(ONES.to_csv()), form="columns").equals(expected)
    assert ("tea=0",) in mined(ONES, intervals=2)


TEXTS = {
    "quoted": lines(lambda basket: f'"{",".join(basket)}"'),
    "quoted where needed": pd.Series(map(",".join, BASKETS)).to_csv(index=False, header=False),
    "printed lists": lines(str),
    "JSON arrays": lines(json.dumps).replace("\n", "\r\n"),
    "each item quoted": lines(lambda basket: ",".join(map(json.dumps, basket))),
    "braces": "items\n" + lines(lambda basket: "{" + ",".join(basket) + "}"),
    "comments": "# Exported 2024-05-01, by Ann\n" + lines() + "# 12 rows\n",
    "a title and a heading": "Sales report\nitems\n" + lines(),
    "a heading": "Products\n" + lines(),
    "Excel's hint": "sep=;\n" + lines(";".join),
    "padded by R": SLOTS.to_csv(index=False, header=["V1", "V2", "V3"], na_rep="NA"),
    "ids under a heading": HEADED.set_axis(IDS).to_csv(index_label="TID"),
    "ones": ONES.to_csv(index=False),
    "flags and an index": FLAGS.to_csv(),
    "ones under a title": "Our shop\n\n" + ONES.to_csv(sep="\t"),
}


def logged(**options):
    log = cf.read_baskets("file.csv", **options).to_frame()
    return [sorted(items) for items in log.group_by("user").agg("item").sort("user")["item"]]


@pytest.mark.parametrize("name", TEXTS)
def test_only_items_are_read_from_text(name):
    assert mined(saved(TEXTS[name])) == EXPECTED
    assert logged() == list(map(sorted, BASKETS))


@pytest.mark.parametrize(
    "title",
    [
        "Weekly baskets",
        "Corner Shop\n",
        "What our customers took home",
        "Sales report\nExported 2024-05-01",
        "#v2",
        "Groceries",
        "basket_items",
        "Item A,Item B,Item C",
        "shop, may 2024",
    ],
)
def test_a_title_is_refused_and_the_advice_is_right(title):
    path = saved(f"{title}\n{lines()}")
    for read in frequent_itemsets, cf.read_baskets:
        with pytest.raises(ValueError, match=r"line 1 .*header=True"):
            read(path)
    assert mined(path, header=True) == EXPECTED
    assert logged(header=True) == list(map(sorted, BASKETS))
    assert (title.splitlines()[0].split(",")[0],) in mined(path, header=False)


def test_a_title_with_a_number_is_refused_above_numbers():
    with pytest.raises(ValueError, match="header=True"):
        mined(saved("Shop 2\nShop of Ann\n1 2\n2 3 4\n1\n"))
    assert mined("file.csv", header=True) == by_counting([[1, 2], [2, 3, 4], [1]])


@pytest.mark.parametrize("last", ["Total: 12", "Total,12", "End of report"])
def test_a_last_line_of_totals_is_refused(last):
    with pytest.raises(ValueError, match="line 13 does not look like"):
        mined(saved(f"{lines()}{last}\n"))


@pytest.mark.parametrize(
    "baskets",
    [
        [["caviar"], *BASKETS, ["sour cream"]],
        [["#tea", "#milk"], ["#tea"], ["#jam", "#tea"]],
        [["x", "y"], ["x"], ["y", "t", "x"], ["t"]],
        [["1", "2"], ["2", "3", "1"], ["3", "4"], ["4"]],
        [["0", "1"], ["1"], ["0", "1", "2"], ["0"]],
        [["item1", "item2"], ["item2"], ["item1", "item3"]],
        [["S31", "S20"], ["S12"], ["S77", "S20", "S45"], ["S50", "S45"]],
        [*BASKETS, ["Total Recall", "Heat"]],
        [["85123A", "21"], ["21", "22"], ["23"], ["22", "23", "24"], ["21"]],
        [["POST", "21"], ["21", "22"], ["23"], ["22", "23", "24"], ["21"]] * 3,
        [["Alien: Covenant"], ["Up", "Heat"], ["Up"], ["Heat"], ["Up"], ["Tron: Legacy", "Up"]],
    ],
)
def test_baskets_that_only_resemble_other_shapes_are_kept(baskets):
    found = mined(saved("".join(",".join(basket) + "\n" for basket in baskets)))
    assert {tuple(map(str, items)): n for items, n in found.items()} == by_counting(baskets)


@pytest.mark.parametrize("label", ["T{}", "{}", "2024-01-1{}"])
def test_an_id_at_the_start_of_each_line_is_not_an_item(label):
    rows = "".join(f"{label.format(at % 10)},{','.join(b)}\n" for at, b in enumerate(BASKETS))
    with pytest.raises(ValueError, match="basket=1"):
        mined(saved(rows))
    with pytest.raises(ValueError, match="ids=True"):
        logged()
    assert logged(ids=True) == list(map(sorted, BASKETS))
    assert mined("file.csv", basket=1) == EXPECTED
    assert (label.format(0),) in mined("file.csv", basket=False)
    assert mined(saved("order,items\n" + rows)) == EXPECTED


@pytest.mark.parametrize(
    ("source", "advice", "options"),
    [
        (
            "".join(f"1 {at} {item!r}\n" for at, item in PAIRS).replace("'", '"'),
            "basket= and item=",
            {"basket": 2, "item": 3, "header": False},
        ),
        (COUNTS, "form='matrix'", {"form": "matrix"}),
        (COUNTS.set_axis(IDS).to_csv(index_label="InvoiceNo"), "'matrix'", {"form": "matrix"}),
        ([[f"t{at}", item] for at, item in PAIRS], "form='pairs'", {"form": "pairs"}),
        ([(f"t{at}", item) for at, item in PAIRS], "form='pairs'", {"form": "pairs"}),
        (SLOTS.set_axis(["a", "b", "c"], axis=1), "form='baskets'", {"form": "baskets"}),
        (pd.DataFrame(PAIRS, columns=["order_id", "what"]).assign(n=1), "item=", {"item": "what"}),
        (
            pd.DataFrame(PAIRS, columns=["bon", "ware"]).assign(preis=2.5).to_csv(),
            "basket= and item=",
            {"basket": "bon", "item": "ware"},
        ),
    ],
)
def test_an_unclear_shape_is_refused_and_the_advice_is_right(source, advice, options):
    source = saved(source) if isinstance(source, str) else source
    with pytest.raises(ValueError, match=advice):
        mined(source)
    assert mined(source, **options) == EXPECTED


@pytest.mark.parametrize("form", ["baskets", "pairs"])
@pytest.mark.parametrize(("top", "row"), [("id,basket\n", '{},"{}"\n'), ("", "T{}\t{}\n")])
def test_an_id_and_a_list_give_the_same_in_either_form(form, top, row):
    text = top + "".join(row.format(at, ",".join(each)) for at, each in enumerate(BASKETS))
    assert mined(saved(text), form=form) == EXPECTED


def test_spaces_within_quotes_may_or_may_not_separate_items():
    with pytest.raises(ValueError, match="separator=' '"):
        mined(saved('"oat milk"\n"milk"\n'))
    assert mined("file.csv", separator=" ") == by_counting([["oat", "milk"], ["milk"]])
    assert mined("file.csv", separator=",") == by_counting([["oat milk"], ["milk"]])


@pytest.mark.parametrize("kind", [list, set])
@pytest.mark.parametrize(
    "baskets",
    [
        [[drink, food] for drink in ("tea", "beer", "milk") for food in ("jam", "nuts")],
        [[first, second] for first in (1, 2, 3) for second in (4, 5)],
        [[2, 0, 1], [4, 0, 1], [3, 1, 0]],
    ],
)
def test_lists_and_sets_of_one_size_are_baskets(kind, baskets):
    assert mined(list(map(kind, baskets))) == by_counting(baskets)


def test_na_is_an_item_where_it_pads_nothing():
    baskets = [["NA", "EU"], ["EU", "NA"], ["AS", "NA"]]
    assert mined(saved("NA EU\nEU NA\nAS NA\n")) == by_counting(baskets)


def test_no_is_an_answer_beside_other_attributes():
    votes = pl.DataFrame({"party": list("ddrr"), "tax": list("yynn"), "aid": list("ynnn")})
    rows = [[f"{name}={value}" for name, value in row.items()] for row in votes.to_dicts()]
    assert mined(votes) == by_counting(rows)
    assert mined(votes.with_row_index("id")) == by_counting(rows)
    assert mined(votes.drop("party"), form="columns") == by_counting([row[1:] for row in rows])


def test_one_measurement_that_is_often_zero_makes_no_matrix():
    frame = pl.DataFrame({"rain": [0, 0, 0, 3], "heat": [9, 9, 7, 8], "wet": [False] * 3 + [True]})
    assert mined(frame)["rain=3", "wet"] == 1


def test_a_comma_in_an_item_does_not_split_it():
    frame = pl.DataFrame({"order": [1, 1, 2], "items": ["nuts, salted", "tea", "nuts, salted"]})
    assert mined(frame) == by_counting([["nuts, salted", "tea"], ["nuts, salted"]])


def test_a_measurement_beside_flags_is_not_an_id():
    frame = pl.DataFrame({"age": [31, 42, 60], "wed": [True, False, True], "fit": [True] * 3})
    assert sum(items[0].startswith("age=") for items in mined(frame, max_size=1)) == 3


def test_codes_that_mix_numbers_and_text():
    frame = pd.DataFrame({"InvoiceNo": [1, 1, "C2"], "StockCode": [71, "85A", 71]})
    assert mined(frame) == by_counting([["71", "85A"], ["71"]])


def test_a_basket_belongs_to_its_user():
    assert mined(VISITS) == EXPECTED
    assert mined(VISITS.rename(columns={"user": "who"}), basket=["who", "basket"]) == EXPECTED
    assert mined(VISITS, user=False)["tea",] == 4
    signs_in = pl.DataFrame({"user": [None, 7, 8], "session": [1, 1, 2], "item": ["a", "b", "a"]})
    assert mined(signs_in) == {("a",): 2, ("b",): 1, ("a", "b"): 1}


@pytest.mark.parametrize("as_file", [False, True])
def test_returns_are_not_purchases(as_file):
    source = saved(ORDERS.to_csv(index=False)) if as_file else ORDERS
    with pytest.warns(UserWarning, match=r"1 row.*no 'Description' and 2 row.*'Quantity' is 0"):
        assert mined(source, item="Description") == EXPECTED
    with pytest.warns(UserWarning, match="3 row"):
        assert mined(source)["S0",] == EXPECTED["tea",]
    assert mined(source, quantity=False)["S0",] == EXPECTED["tea",] + 1


@pytest.mark.parametrize("blank", [None, np.nan, "", " "])
def test_a_blank_description_is_no_item(blank):
    frame = pd.DataFrame([*PAIRS, (100, blank)], columns=["InvoiceNo", "Description"])
    with pytest.warns(UserWarning, match="1 row"):
        assert mined(frame) == EXPECTED
    beside = pd.DataFrame(PAIRS, columns=["InvoiceNo", "product"]).assign(Description="a")
    beside.loc[0, "Description"], beside["note"] = blank, object()
    assert mined(beside) == EXPECTED


def run(capsys, flags):
    status = main(["rules", "file.csv", "--format", "json", *flags.split()])
    return status, *capsys.readouterr()


def test_the_command_says_what_it_read_and_obeys_columns(capsys):
    saved(ORDERS.to_csv(index=False))
    _, out, err = run(capsys, "--itemsets --columns InvoiceNo --columns Description")
    assert {tuple(row["items"]): row["count"] for row in json.loads(out)} == EXPECTED
    assert "12 baskets of 4 items (basket: InvoiceNo; item: Description; quantity: Quantity)" in err


@pytest.mark.parametrize("text", [lines(), VISITS.to_csv(index=False), ONES.to_csv()])
@pytest.mark.parametrize(
    "flags",
    [
        *(f"--{flag} absent" for flag in ("columns", "text", "basket", "item", "user", "quantity")),
        "--itemsets --min-confidence 0.5",
        "--itemsets --max-consequent 1",
        "--itemsets --by-lift",
        "--form pairs --intervals 3",
        "--date-order dmy",
    ],
)
def test_a_flag_that_could_do_nothing_is_refused(capsys, text, flags):
    saved(text)
    status, out, err = run(capsys, flags)
    assert (bool(status), out, err.count("\n")) == (True, "", 1)
