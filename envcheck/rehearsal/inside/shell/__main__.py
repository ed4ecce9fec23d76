import sys

from .programs import run

sys.exit(run(sys.argv[1], sys.argv[2:]))
