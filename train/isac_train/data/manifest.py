"""`manifest.json`: how a dataset was made, and its shards."""

from pathlib import Path
from typing import Any

from isac_agents.runs import read_versioned

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"


def read_manifest(folder: Path) -> dict[str, Any]:
    keys = ("env_id", "env_kwargs", "env_spec", "world_version", "behaviours", "scenes", "complete", "shards")
    return read_versioned(folder / MANIFEST_FILE, FORMAT_VERSION, keys)
