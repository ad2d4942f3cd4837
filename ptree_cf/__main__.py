import sys

from ptree_cf.cli import main

sys.exit(main())
