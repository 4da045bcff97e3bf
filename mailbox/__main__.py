import sys

from mailbox.cli import main

sys.exit(main())
