"""With this folder on PYTHONPATH, a command that imports CuPy gets the stand-in. STANDIN holds its Machine, as JSON."""

import json
import os
import sys
from pathlib import Path

here = Path(__file__).parent
sys.path[:] = [*(entry for entry in sys.path if Path(entry) != here), str(here.parents[2])]
shadow = sys.modules.pop("cupy")  # the stand-in reads the installed CuPy

from tests.gpu.standin import Machine, module  # noqa: E402

sys.modules["cupy"] = module(Machine(**json.loads(os.environ.get("STANDIN", "{}"))))
