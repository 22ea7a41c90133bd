"""Python runs this at the start of every process that the pipeline's tests start."""

import atexit
import gc
import json
import os
import sys
from pathlib import Path

# These processes do little but import, and needless collections take a fifth of that time.
gc.set_threshold(200_000)
atexit.register(gc.freeze)


def record_what_is_used(folder):
    """As the process ends, write down the modules that it imported and the files that it opened."""
    opened = set()
    sys.addaudithook(lambda event, details: event == "open" and opened.add(str(details[0])))

    @atexit.register
    def write():
        plain = {name: m for name, m in sys.modules.copy().items() if type(m) is type(sys)}
        modules = {name: vars(module).get("__file__") for name, module in plain.items()}
        used = {"words": sys.orig_argv[2:], "modules": modules, "opened": list(opened)}
        Path(folder, f"{os.getpid()}.json").write_text(json.dumps(used))


if "STAGE_RECORDS" in os.environ and " ".join(sys.orig_argv[1:]).startswith("-m stages."):
    record_what_is_used(os.environ["STAGE_RECORDS"])
