"""`python -m scratch` is the `scratch` command."""

import sys

from scratch.cli import main

sys.exit(main())
