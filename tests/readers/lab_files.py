"""Small recordings with known values, written in the layouts that labs use."""

import numpy as np
import pytest
from scipy.io import savemat

import dynacomp
from dynacomp.errors import InputError

RNG = np.random.default_rng(0)
TIME = np.arange(40) / 4
GREEN = RNG.normal(900, 40, (40, 3)).round(2)
RED = RNG.normal(500, 20, (40, 3)).round(2)
VELOCITY = RNG.normal(0, 0.1, 40).round(3)
NAMES = ["AVAL", "RIMR", "SMDVL"]


def get_read_error(path, expected_path=None, **sheet_columns):
    """Return the error message of `read`, after checking that it names the file exactly once."""
    with pytest.raises(InputError) as exception_info:
        dynacomp.read(path, **sheet_columns)
    file, _, message = str(exception_info.value).partition(": ")
    assert file == str(expected_path or path)
    assert not message.startswith(file)
    return message


def format_table(columns, separator=",", decimal="."):
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    return "".join(
        separator.join(
            cell if isinstance(cell, str) else str(cell).replace(".", decimal) for cell in row
        )
        + "\n"
        for row in rows
    )


def make_trace_columns(values=GREEN, names=NAMES):
    return {"time_s": TIME} | dict(zip(names, values.T, strict=True))


def save_text(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path


def save_heat_data(path, green=GREEN, red=RED, time=TIME + 31.5, **overrides):
    """Write (neuron, volume) arrays and column vectors to a compressed MAT v5 file."""
    variables = {
        "gRaw": green.T,
        "rRaw": red.T,
        "gPhotoCorr": green.T,
        "rPhotoCorr": red.T,
        "Ratio2": (green / red).T,
        "hasPointsTime": time,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    savemat(path, variables | overrides, do_compression=True, oned_as="column")
    return path
