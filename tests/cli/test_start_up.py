"""What happens on import: the choice of kernels, lazy imports, and a missing build."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import ptree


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
    code = """
import sys, ptree_cf.cli
from ptree_cf import *
for name in ptree_cf.cli.commands.commands:
    ptree_cf.cli.commands.load(name)
print({'polars', 'scipy', 'rich'} & set(sys.modules))
"""
    assert python(code) == "set()\n"


def test_an_unbuilt_checkout_says_what_to_do(tmp_path):
    source = Path(ptree.__file__).parent
    shutil.copytree(source, tmp_path / "ptree", ignore=shutil.ignore_patterns("*.so"))
    # -S leaves out any installed copy.
    assert "run `make`" in python("import ptree", "-S", PYTHONPATH=str(tmp_path), folder=tmp_path)
