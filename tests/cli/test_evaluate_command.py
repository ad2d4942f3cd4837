import csv
import io
import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ptree
import ptree_cf as cf
from ptree_cf.cli import main

RATINGS = cf.Ratings(*cf.datasets.netflix_like(200, 60))


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    RATINGS.to_frame().write_csv("ratings.csv")

    def run(command):
        return main(command.split()), *capsys.readouterr()

    return run


def rmse(model, train, test):
    return cf.evaluate(model.fit(train), test)["rmse"]


def test_demo(run):
    status, out, err = run("demo")
    assert (status, err) == (0, "")
    assert out.startswith("Generated data")
    assert f"Kernels: {ptree.isa()}" in out
    words = out.split()
    errors = [float(words[words.index(name) + 1]) for name in ("svd", "item-knn", "baseline")]
    assert errors == sorted(errors)
    assert "slope-one" in words
    assert out.split()[-11:].count("item") == 3  # it ends with the reasons for the tenth item


def test_evaluate_prints_the_librarys_figures(run):
    status, out, err = run("evaluate ratings.csv")
    assert (status, err) == (0, "")
    assert f"Kernels: {ptree.isa()}" in out
    for model in cf.ItemKNN(), cf.Baseline():
        assert f"{rmse(model, *cf.split(RATINGS)):.4f}" in out


def test_options_reach_the_model(run):
    options = "--k 2 --similarity cosine --correction none --effects item --damping 1 --open"
    _, out, err = run(f"evaluate ratings.csv --model item-knn {options} --seed 3 --format json")
    model = cf.ItemKNN(2, "cosine", None, "item", 1, closed=False)
    assert [row["rmse"] for row in json.loads(out)] == [rmse(model, *cf.split(RATINGS, seed=3))]
    assert "Kernels" in err


def test_models_side_by_side(run):
    flags = "--scheme basic --factors 3 --epochs 4 --support-users 2 --k 5 --seed 2 --by user"
    _, out, _ = run(f"evaluate ratings.csv --model all {flags} --format json")
    models = [
        cf.ItemKNN(5),
        cf.UserKNN(5),
        cf.SlopeOne("basic"),
        cf.SVD(3, 4, seed=2),
        cf.LocalSVD(2, factors=3, seed=2),
        cf.Blend(seed=2),
        cf.Baseline(),
    ]
    split = cf.split(RATINGS, by="user", seed=2)
    assert [row["rmse"] for row in json.loads(out)[:7]] == [rmse(m, *split) for m in models]
    assert "no effect without --model svd" in run("evaluate ratings.csv --epochs 3")[2]


def test_Folds_a_saved_store(run):
    RATINGS.save("store")
    _, out, _ = run("evaluate store --model baseline --folds 3 --format csv")
    (row,) = csv.DictReader(io.StringIO(out))
    expected = cf.cross_validate(cf.Baseline(), RATINGS, 3)["mae"].mean()
    assert float(row["mae"]) == pytest.approx(expected)
    assert "--user is for text files" in run("evaluate store --user 2")[2]


def test_a_test_file_takes_the_training_id_types(run):
    Path("train").write_text("1,007,4\n1,7,2\n")
    Path("test").write_text("1,7,3\n1,8,\n")
    _, out, err = run("evaluate train --test test --model baseline --format json")
    assert json.loads(out)[0]["fallbacks"] == 0
    assert "Warning: test: left out 1 of 2 rows" in err


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("1,2,3\n1,3,nan\n", "", "line 2"),
        ("", "", "no rows"),
        ("user,item\n1,2\n", "--model svd", "name a rating column with --rating, or use"),
        ("1 2 3\n4 5\n", "", "--baskets reads a basket a line"),
        ("who,item,rating\n1,2,3\n", "", "name it with --user\n"),
        ("user,item,rting\n1,2,3\n", "", "Pass --rating 'rting', or --no-rating if not\n"),
        ("1,2,3,4\n", "", "or --no-time\n"),
        ("1,2,3\n1,2,4\n", "", "--duplicates 'last'"),
        ("1,2,3\n", "--k 0", "k must be at least 1"),
        ("1,2,3\n", "--model nmf", "'nmf' is not one of"),
        ("1,2,3\n", "--test missing", "'missing' does not exist"),
        ("1,2,3\n", "--test file --folds 2", "--test and --folds cannot be used together"),
    ],
)
def test_a_mistake_gives_one_line(run, content, options, message):
    Path("file").write_text(content)
    status, out, err = run(f"evaluate file {options}")
    assert (status > 0, out, err.count("\n")) == (True, "", 1)
    assert message in err


def test_a_terminal_gets_progress_bars(run):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "ptree_cf", "evaluate", "ratings.csv", "--format", "json"]
    environment = os.environ | {"TERM": "xterm", "PYTHONPATH": str(Path(cf.__file__).parent.parent)}
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, env=environment)
    assert len(json.loads(done.stdout)) == 2
    assert "item-knn: predicting" in os.read(screen, 1 << 16).decode(errors="replace")
    os.close(screen)
    os.close(terminal)


def python(code, *flags, folder=None, **variables):
    command = [sys.executable, *flags, "-c", code]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )
    return done.stdout + done.stderr


def test_the_environment_picks_the_kernels():
    code = "import ptree; print(ptree.isa())"
    assert python(code, PTREE_ISA="portable") == "portable\n"
    assert python(code, PTREE_ISA="") == ptree.available_isas()[-1] + "\n"
    assert "on this CPU, not 'mmx'" in python(code, PTREE_ISA="mmx")


def test_start_up_loads_no_heavy_library():
    code = "import sys, ptree_cf.cli; print({'polars', 'scipy', 'rich'} & set(sys.modules))"
    assert python(code) == "set()\n"


def test_an_unbuilt_checkout_says_what_to_do(tmp_path):
    source = Path(ptree.__file__).parent
    shutil.copytree(source, tmp_path / "ptree", ignore=shutil.ignore_patterns("*.so"))
    # -S leaves out any installed copy.
    assert "run `make`" in python("import ptree", "-S", folder=tmp_path)
