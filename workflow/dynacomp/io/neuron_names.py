"""Unique neuron names, and which of them identify the same neuron across animals."""

import re
from collections import Counter

from dynacomp.core.neuron_classes import canonicalize_neuron_name
from dynacomp.core.systems import System, get_profile

# Automatically generated labels (`roi_3`) and uncertain ones (`AVA?`).
_NON_IDENTITY_PATTERN = re.compile(
    r"(neurons?|cells?|rois?|units?|ncx?|n|c|v|x|f|var|col(umn)?|ch(annel)?|activity|traces?|mean"
    r"|id|track|signal|region|object|unknown|unnamed|none|nan?|green|red|gcamp|dff)?[\W_\d]*"
    r"|.*[?/].*",
    re.IGNORECASE,
)


def make_unique_names(labels: list[str], system: System = "worm") -> tuple[list[str], list[bool]]:
    """Return a unique name for each of `labels`, and whether that name is an identity.

    Numbers, generated labels, uncertain labels and duplicates are not identities. An empty label
    is replaced by its 1-based index.
    """
    if get_profile(system).has_neuron_names:
        labels = [canonicalize_neuron_name(label) for label in labels]
    label_counts = Counter(label.casefold() for label in labels)
    is_identity: dict[str, bool] = {}
    for neuron_number, label in enumerate(labels, start=1):
        is_unique = label_counts[label.casefold()] == 1
        name = label or str(neuron_number)
        if label and not is_unique:
            name = f"{label} ({neuron_number})"
        while name in is_identity or (name != label and name.casefold() in label_counts):
            name += "'"
        is_identity[name] = is_unique and not _NON_IDENTITY_PATTERN.fullmatch(label)
    return list(is_identity), list(is_identity.values())
