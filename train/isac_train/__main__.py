import sys

from isac_train.cli import main

sys.exit(main())
