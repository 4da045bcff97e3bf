"""The standard library's `mailbox`, run under a name of its own so that its classes can be pickled."""

import os as _os
from importlib.machinery import PathFinder as _PathFinder

_standard = _PathFinder.find_spec("mailbox", [_os.path.dirname(_os.__file__)])
exec(_standard.loader.get_code("mailbox"), globals())  # type: ignore[union-attr]
