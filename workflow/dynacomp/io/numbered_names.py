"""What the names of a file's worksheets or variables enumerate. No array library is imported."""

import re
from collections import defaultdict
from collections.abc import Iterable

from dynacomp.core.neuron_classes import is_worm_neuron

_NUMBERED_NEURON_PATTERN = r"(cell|neuron|roi|unit)[\W_]*\d+"
# A number after one of these words counts the parts of one subject's recording.
_PART_PATTERN = (
    r".*(?<![a-z])(ch|chan|channel|pmt|plane|z|shank|probe|fov|cell|neuron|roi|unit|trial|sweep"
    r"|block|run|session|day|sheet)s?[\W_]*#.*"
)


def is_neuron_name(name: str) -> bool:
    """Return whether `name` can only mean one neuron, as `AVAL` and `ROI 3` do."""
    is_numbered = re.fullmatch(_NUMBERED_NEURON_PATTERN, name, re.IGNORECASE)
    return bool(is_numbered) or (len(name) > 2 and is_worm_neuron(name) and name.isalnum())


def find_subject_names(names: Iterable[str]) -> list[str]:
    """Return the `names` that differ only in a number, such as `sub01` or `data/1/traces`.

    The result is empty unless there is exactly one such series, and it may enumerate subjects.
    """
    names_by_template = defaultdict(list)
    for name in names:
        names_by_template[re.sub(r"\d+", "#", name.casefold())].append(name)
    series = {key: members for key, members in names_by_template.items() if len(members) > 1}
    if len(series) != 1:
        return []
    template, members = series.popitem()
    return [] if re.fullmatch(_PART_PATTERN, template) else members
