import sys

from poireau.commands.main import main

sys.exit(main())
