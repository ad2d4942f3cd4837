"""Randomly damaged stored files and text must give a right result or a clean error."""

import csv
import io
import json
import re
import warnings

import numpy as np
import polars as pl
import pytest
from support.storage import every_form, with_checksum
from support.stored import ALL, RATINGS, STORED

import ptree
import ptree_cf as cf
from ptree.storage import container
from ptree_cf.models.outline import is_outline
from ptree_cf.reading import read_table

pytestmark = [pytest.mark.native, pytest.mark.fuzz, pytest.mark.usefixtures("unflushed")]

TRIALS = 80
ODD_VALUES = [-1, 0, 1, 7, 2**15, 2**31, 2**63, 10**30, 0.5, "x", "<f8", "|O", None, [], {}, True]


def fresh(path):
    """Removes the file, as some file systems wait for the disk when one is overwritten."""
    path.unlink(missing_ok=True)
    return path


def load(path):
    is_for_cf = re.search(b'"kind": "(ratings|model)', path.read_bytes())
    return cf.load(path) if is_for_cf else ptree.load(path)


def check_recommendations(model, users):
    """Each user gets distinct items that the model knows: ten, or all that they have not seen."""
    found, items = model.recommend(users, n=10), set(model.ratings.items)
    assert set(found["item"]) <= items
    expected = sum(min(10, len(items) - model.ratings.user(user).count()) for user in users)
    assert len(found) == len(found.unique(["user", "item"])) == expected


def check_consistent(stored):
    """What an object counts from its trees agrees with what it decodes."""
    if isinstance(stored, ptree.PTree):
        assert stored.count() == len(stored.to_indices()) == len(stored) - (~stored).count()
    elif isinstance(stored, ptree.Column):
        values = stored.to_series(stored.present)
        counts = stored.value_counts()
        assert stored.count() == len(values) == counts.drop_nulls()["count"].sum()
        assert len(stored) == counts["count"].sum()
    elif isinstance(stored, ptree.Table):
        for name in stored:
            check_consistent(stored[name])
    elif isinstance(stored, ptree.ColumnSet):
        assert np.array_equal(ptree.PairSums(stored).table().n.diagonal(), stored.counts)
    elif isinstance(stored, cf.Ratings):
        assert len(stored.to_frame().unique(["user", "item"])) == len(stored)
    elif is_outline(stored.ratings):
        items = stored.ratings.items
        found = stored.recommend(history=items[:2], n=5)["item"]
        assert found.is_unique().all()
        assert set(found) | set(stored.similar_items(items[:2])["neighbor"]) <= set(items)
    else:
        users, items = stored.ratings.users[:5], stored.ratings.items[:5]
        check_recommendations(stored, users)
        if stored.predicts_ratings:
            assert len(stored.predict(users, items)) == 5


def is_refused(path):
    try:
        with np.errstate(all="ignore"):
            check_consistent(load(path))
    except ValueError:
        return True
    return False


def json_slots(tree):
    """Yields (container, key) for every value in a JSON document, at any depth."""
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from json_slots(value)


@pytest.mark.parametrize("path", sorted(STORED.glob("*.ptree")), ids=lambda path: path.stem)
def test_any_altered_byte_is_noticed(path, tmp_path):
    rng, content = np.random.default_rng(0), path.read_bytes()
    for at in rng.integers(len(content), size=20):
        for altered in content[:at], content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :]:
            fresh(tmp_path / "bad").write_bytes(altered)
            with pytest.raises(ValueError, match=r"damaged|not a ptree file|upgrade"):
                load(tmp_path / "bad")


@pytest.mark.parametrize("path", sorted(STORED.glob("*.ptree")), ids=lambda path: path.stem)
def test_altered_files_with_a_right_checksum(path, tmp_path):
    rng, content, refused = np.random.default_rng(0), path.read_bytes(), 0
    end = 16 + int.from_bytes(content[12:16], "little")
    body = content[end + -end % 64 :]

    def write(header, body):
        text = json.dumps(header).encode()
        head = content[:12] + len(text).to_bytes(4, "little") + text
        fresh(tmp_path / "bad").write_bytes(with_checksum(head + bytes(-len(head) % 64) + body))

    write(json.loads(content[16:end]), body)
    assert not is_refused(tmp_path / "bad"), "a file is refused even without damage"
    for trial in range(TRIALS):
        header, altered = json.loads(content[16:end]), bytearray(body)
        if trial % 2:
            slots = list(json_slots(header["facts"] if trial % 4 == 1 else header))
            owner, key = slots[rng.integers(len(slots))]
            owner[key] = ODD_VALUES[rng.integers(len(ODD_VALUES))]
        else:
            altered[rng.integers(len(body))] ^= 1 << int(rng.integers(8))
        write(header, altered)
        refused += is_refused(tmp_path / "bad")
    assert refused > TRIALS / 5


def test_altered_arrays_are_refused_or_consistent(tmp_path):
    every_form().save(tmp_path / "store")
    rng, refused = np.random.default_rng(0), 0
    metadata, arrays = container.load(tmp_path / "store", {"ratings": lambda *stored: stored})
    container.write(tmp_path / "copy", "ratings", metadata, arrays)
    assert cf.load(tmp_path / "copy").to_frame().equals(every_form().to_frame())
    for _ in range(150):
        name = rng.choice(["nodes", "payload", "node_starts", "payload_starts", "entry_starts"])
        altered = arrays[name].copy()
        altered.view(np.uint8)[rng.integers(altered.nbytes)] ^= 1 << rng.integers(8)
        container.write(fresh(tmp_path / "bad"), "ratings", metadata, arrays | {name: altered})
        try:
            ratings = cf.load(tmp_path / "bad")
        except ValueError:
            refused += 1
            continue
        for item, rows in ratings.to_frame().group_by("item"):
            assert rows["user"].n_unique() == len(rows) == ratings.co_support(*item, *item)
    assert refused > 100


@pytest.mark.parametrize("make", ALL.values(), ids=ALL)
def test_an_altered_file_is_refused_or_works(make, tmp_path):
    """The file is written with a right checksum, so only the checks of its arrays can refuse it."""
    make().fit(RATINGS).save(tmp_path / "model")
    metadata, arrays = container.load(tmp_path / "model", {"model": lambda *stored: stored})
    rng, refused = np.random.default_rng(0), 0
    container.write(tmp_path / "copy", "model", metadata, arrays)
    assert not is_refused(tmp_path / "copy"), "a file is refused even without damage"
    for name in arrays:
        flipped = arrays[name].copy()
        flipped.view(np.uint8)[rng.integers(flipped.nbytes, size=3)] ^= 0x40
        for altered in flipped, arrays[name][:-1], arrays[name].view(np.uint8)[::2]:
            container.write(fresh(tmp_path / "bad"), "model", metadata, arrays | {name: altered})
            try:
                with np.errstate(all="ignore"):
                    model = cf.load(tmp_path / "bad")
                    check_recommendations(model, model.ratings.users[:9])
            except ValueError as error:
                refused += "is damaged" in str(error)
    assert refused > 1.5 * len(arrays)


def mutants(text, count=400):
    """Yields copies of the text with one or two characters replaced, inserted or removed."""
    rng, pieces = np.random.default_rng(0), [*'0123456789,,\n\n.-e:"x \t;é\0', "", "", "9" * 20]
    for _ in range(count):
        changed = list(text)
        for at in rng.integers(len(text), size=rng.integers(1, 3)):
            changed[at] = changed[at] * rng.integers(2) + pieces[rng.integers(len(pieces))]
        yield "".join(changed)


def outcomes(read, text, path):
    """Each mutant that can be read, with its result. The others' errors must name the file."""
    found, errors = [], []
    for mutant in mutants(text):
        fresh(path).write_text(mutant, encoding="utf-8")
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                found.append((mutant, read(path)))
        except ValueError as error:
            errors.append(str(error))
    assert all(str(path) in message for message in errors)
    assert len(found) > 40
    return found


def by_csv(text):
    rows = csv.reader(io.StringIO(text), skipinitialspace=True)
    return [[field.strip() for field in row] for row in rows if "".join(row).strip()]


ROWS = "".join(f"{u},{u * 7 % 31},{u % 9 / 2},2024-02-{u + 1:02}\n" for u in range(20))


def test_mutated_ratings_equal_the_csv_modules(tmp_path):
    def read(path):
        rows = path.read_bytes()
        fresh(path).write_bytes(b"user,item,rating,date\n" + rows)
        return read_table(path, time=False)

    for text, table in outcomes(read, ROWS, tmp_path / "file"):
        if '"' not in text:  # the csv module takes a stray quote to run on over lines
            expected = [(user, item, float(r)) for user, item, r, *_ in by_csv(text) if r]
            assert table.cast({"user": pl.String, "item": pl.String}).rows() == expected


def test_mutated_netflix_files(tmp_path):
    blocks = "".join(
        f"{m}:\n" + "".join(f"{u},{u % 5 + 1},2005-09-1{u}\n" for u in range(5)) for m in (8, 9)
    )
    for text, table in outcomes(read_table, blocks, tmp_path / "file"):
        expected, movie = [], None
        for user, *rest in by_csv(text):
            if rest:
                expected.append((int(user), movie, float(rest[0]), rest[1]))
            else:
                movie = int(user.removesuffix(":"))
        assert [(*row[:3], str(row[3])) for row in table.rows()] == expected


@pytest.mark.slow
def test_mutated_tables_lose_no_row(tmp_path):
    def read(path):
        return ptree.read_table(path, header=False, separator=",")

    for text, table in outcomes(read, ROWS, tmp_path / "file"):
        assert '"' in text or len(table) == len(by_csv(text))


@pytest.mark.slow
def test_mutated_baskets_and_titles_lose_nothing(tmp_path):
    for text, log in outcomes(cf.read_baskets, "1 2 3\n4 5\n" * 9, tmp_path / "file"):
        if not set(text) & set(',;"\t'):
            assert len(log) == sum(len(set(line.split())) for line in text.split("\n"))
    titles = "".join(f"{item},Film {item}\n" for item in range(9))
    for text, table in outcomes(cf.read_items, titles, tmp_path / "file"):
        has_heading = len(by_csv(text)[0]) == 1
        assert '"' in text or len(table) == len(by_csv(text)) - has_heading
