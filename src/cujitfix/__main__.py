import os
import sys

# -m puts the current folder first, where a torch.py or a json.py of the user's would be run in place of the real one.
_SOURCE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)) and sys.path[0] != _SOURCE:
    try:
        if sys.path[0] == os.getcwd():
            del sys.path[0]
    except OSError:
        pass  # the folder is gone, so Python has not added it

from cujitfix.cli import main  # noqa: E402

sys.exit(main())
