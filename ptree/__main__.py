"""Runs the `ptree` command as `python -m ptree`."""

import sys

from ptree.cli import main

sys.exit(main())
