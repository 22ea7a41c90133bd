"""Speed, always as a ratio to a peer in the same run. `python -m benchmarks.NAME` runs one."""

import sys
from pathlib import Path

# They time this checkout's library, which need not be installed.
SOURCE = Path(__file__).parents[1] / "src"
sys.path.insert(0, str(SOURCE))
