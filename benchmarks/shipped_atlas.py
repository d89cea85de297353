"""Fit the packaged atlas: `python benchmarks/shipped_atlas.py ../shared/data/volumes`."""

import sys
from pathlib import Path

from dynacomp.imaging.naming.atlas import DEFAULT_ATLAS_PATH, format_atlas
from dynacomp.imaging.naming.atlas_fitting import fit_atlas
from dynacomp.imaging.naming.named_heads import read_named_heads

ATTRIBUTION = """\
Statistics of the head neurons of NeuroPAL worms. docs/tracking.md explains the columns.
Learnt by dynacomp from {count} heads that people in five labs imaged and named.
Source: DANDI 000472 000541 000565 000692 000714 000715 and 000776 (dandiarchive.org)
under CC0 or CC BY 4.0 and as gathered by the WormND benchmark (github.com/focolab/WormND).
Please cite Sprague et al. 2025: Cell Reports Methods 5: 100964 (doi:10.1016/j.crmeth.2024.100964).
"""

if __name__ == "__main__":
    heads = read_named_heads(Path(sys.argv[1], "neuropal_heads.csv"))
    text = format_atlas(fit_atlas(heads), ATTRIBUTION.format(count=len(heads)))
    DEFAULT_ATLAS_PATH.write_text(text, encoding="utf-8")
