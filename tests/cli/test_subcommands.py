"""The subcommands are listed without being imported."""

import subprocess
import sys

import pytest

import ptree.cli
import ptree_cf.cli


@pytest.mark.parametrize("group", [ptree.cli.commands, ptree_cf.cli.commands], ids=["ptree", "cf"])
def test_a_listed_line_is_the_start_of_the_subcommands_help(group):
    for name, stand_in in group.commands.items():
        command = group.load(name)
        assert (command.name, command.get_short_help_str(200)) == (name, stand_in.help)


def test_listing_them_imports_no_model_and_no_reader():
    code = "import sys, ptree_cf.cli; ptree_cf.cli.main(['--help']); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"evaluate", "ptree_cf.cli"} <= set(printed)
    assert not {"ptree_cf.models", "ptree.readers", "polars"} & set(printed)
