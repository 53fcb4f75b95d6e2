import sys

from reefgrid.cli import main

sys.exit(main())
