import sys

from race.command import main

sys.exit(main(sys.argv[1:]))
