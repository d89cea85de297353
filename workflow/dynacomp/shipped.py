"""Paths of the packaged workflow: around the library in a checkout, inside it once installed.

The Snakefile and the profiles that `dynacomp init` writes into a study import `SNAKEFILE` and
`profile` from this module, so these three names are public and must not change.
"""

from pathlib import Path
from typing import Any

import yaml

LIBRARY = Path(__file__).parent
PROJECT = LIBRARY / "project" if (LIBRARY / "project").is_dir() else LIBRARY.parents[1]
SNAKEFILE = str(PROJECT / "workflow/Snakefile")
PROFILES = {"slurm": "workflow/profiles/slurm", "profiles/default": "profiles/default"}


def profile(name: str) -> dict[str, Any]:
    """Read the settings of the packaged Snakemake profile `name`, a key of `PROFILES`."""
    return yaml.safe_load((PROJECT / PROFILES[name] / "config.yaml").read_text(encoding="utf-8"))
