import sys

from ptree.cli import main

sys.exit(main())
