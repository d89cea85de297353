"""Average the scores of a `dynacomp.measure` result over seeds."""

import xarray as xr

from dynacomp.core.scores import SCORES


def average_usable_fits(result: xr.Dataset) -> xr.Dataset:
    """Average each score in `result` over the seeds whose `status` is "ok"."""
    scores = result[[str(name) for name in SCORES if name in result]]
    return scores.where(result["status"] == "ok").mean("seed")
