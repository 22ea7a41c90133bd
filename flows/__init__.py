"""Prefect flows over the DAG in dvc.yaml."""

import os
from pathlib import Path

STATE = Path(".prefect")
"""The workspace's own Prefect database, its server's log, and its locks."""
KEPT = STATE / "kept"
"""Copies of reports, as the runs that link to them left them."""

# Prefect reads these on import.
for name, value in {
    "PREFECT_HOME": str(STATE.absolute()),
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
}.items():
    os.environ.setdefault(name, value)
