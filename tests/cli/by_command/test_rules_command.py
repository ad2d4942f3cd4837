"""`ptree rules`."""

import json

import pytest
from support.rasters import write_bands_with_nodata

import ptree
from ptree.cli import main
from ptree.mining import association_rules

pytestmark = pytest.mark.native

BASKETS = [["milk", "tea"], ["tea", "jam", "milk", "tea"], ["jam"], ["milk", "jam", "tea"]]
PAIRS = [(f"t{at}", item) for at, basket in enumerate(BASKETS) for item in basket]


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("a,b,c\n1,x,\n2,y,u\n1,x,u\n", "", "may be a table"),
        ("who,what\nann,a\nann,b\nbob,a\n", "--form pairs", "a header?"),
        ("who,what\nann,a\nann,b\nbob,a\n", "--form pairs --header", "Found 3 itemsets"),
        ("1 2 3\n1 2\n1 2\n", "--no-header", "Found 7 itemsets"),
        ("order,item\n1,a\n,b\n", "", "file: line 3: the basket is missing"),
        ("\n", "--form pairs", "no rows"),
        ("a,b\n1,2\n", "--intervals 0", "at least 1"),
    ],
)
def test_a_header_is_never_mined(tmp_path, capsys, text, flags, message):
    (tmp_path / "file").write_text(text)
    main(["rules", str(tmp_path / "file"), "--itemsets", *flags.split()])
    assert message in "".join(capsys.readouterr())


def test_an_ambiguous_file_needs_a_form(tmp_path, capsys):
    (tmp_path / "file").write_text("".join(",".join(pair) + "\n" for pair in PAIRS))
    command = ["rules", str(tmp_path / "file"), "--min-support", "0.5"]
    assert main(command) == 1
    assert "--form 'baskets', 'pairs'" in capsys.readouterr().err
    assert main([*command, "--form", "pairs", "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out) == association_rules(BASKETS, 0.5).to_dicts()
    assert main([*command, "--form", "pairs", "--itemsets"]) == 0
    assert "jam, milk, tea" in capsys.readouterr().out


def test_the_band_intervals_of_a_scene(tmp_path, capsys):
    paths = write_bands_with_nodata(tmp_path)
    assert main(["rules", *map(str, paths), "--min-support", "0.2", "--format", "json"]) == 0
    rules = json.loads(capsys.readouterr().out)
    assert rules == association_rules(ptree.raster.read(paths), 0.2).to_dicts()
    assert any(rule["antecedent"][0].startswith("b1=[") for rule in rules)
