"""Normalisation of behavioural state labels."""

import re
from collections.abc import Iterable, Sequence
from unicodedata import normalize

from dynacomp.core.systems import WORM, System, SystemProfile, get_profile
from dynacomp.errors import AmbiguousInputError

_FICTIVE_PREFIX = "fictive "
_UNSCORED = re.compile(
    r"#?n/?a|nan|null|\?+|unknown|no ?(state|label)"
    r"|(un|not) ?(defined|scored|labell?ed|classified|assigned|annotated|specified)"
)


def canonicalize_state(label: str, profile: SystemProfile = WORM) -> str:
    """Return the canonical lower-case name of `label`, or "" if it marks an unscored frame.

    A label that is not a known synonym keeps its words: `Head_Cast` becomes `head cast`.
    """
    text = _normalize_label(label)
    if _UNSCORED.fullmatch(text):
        return ""
    matches = (state for state, synonyms in profile.state_synonyms.items() if text in synonyms)
    return next(matches, text)


def normalize_states(labels: Iterable[str], system: System) -> list[str]:
    """Convert one recording's labels to state names.

    `none` means "unlabelled" next to the profile's own states, and is a state next to `odour`.
    """
    profile, labels = get_profile(system), list(labels)
    states = {label: canonicalize_state(label, profile) for label in dict.fromkeys(labels)}
    other_states = {*states.values()} - {"", "none"}
    if not profile.state_synonyms:
        spellings = dict(zip(states, unify_spellings(states), strict=True))
        states = {label: spellings[label] if state else "" for label, state in states.items()}
    elif other_states & profile.state_synonyms.keys() or not other_states:
        states = {label: "" if state == "none" else state for label, state in states.items()}
    return [states[label] for label in labels]


def select_states(
    states: Sequence[str], items: Sequence[str], system: System, absent_states: Iterable[str] = ()
) -> list[str]:
    """Apply the `items` of the sheet's `states`. An unlisted state becomes "".

    An item must match one of `states`, or of `absent_states`, which could have occurred.
    """
    profile = get_profile(system)
    keys = {state: canonicalize_state(state, profile) for state in dict.fromkeys(states)}
    known_keys = {*keys.values(), *(canonicalize_state(s, profile) for s in absent_states)} - {""}
    new_names = {}
    for item in items:
        is_label = canonicalize_state(item, profile) in known_keys  # A label may contain "=".
        label, new_name = (item, "") if is_label else split_state_item(item)
        if (key := canonicalize_state(label, profile)) not in known_keys:
            raise AmbiguousInputError(
                f"`states` has {label!r}, which is none of its labels: "
                f"{', '.join(sorted(known_keys)[:24])}; correct or remove it",
                "states",
            )
        new_names[key] = new_name
    names = [(new_names[key] or state) if key in new_names else "" for state, key in keys.items()]
    selected = dict(zip(keys, normalize_states(names, system), strict=True))
    return [selected[state] for state in states]


def split_state_item(item: str) -> tuple[str, str]:
    """Split an item of `states`, such as `1=forward`, into a label and its new name or ""."""
    label, _, new_name = item.partition("=")
    return label.strip(), new_name.strip()


def mark_fictive(state: str) -> str:
    """Name an immobilised worm's `state` so that it is never pooled with a moving worm's."""
    return state if not state or is_immobile_state(state) else _FICTIVE_PREFIX + state


def is_immobile_state(state: str) -> bool:
    return state == WORM.immobile_condition or state.startswith(_FICTIVE_PREFIX)


def unify_spellings(labels: Iterable[str]) -> list[str]:
    """Give labels that differ only in case or punctuation the spelling of the first of them."""
    labels, first_spellings = list(labels), dict[str, str]()
    spellings = {
        label: first_spellings.setdefault(
            _normalize_label(label), " ".join(normalize("NFC", label).split())
        )
        for label in dict.fromkeys(labels)
    }
    return [spellings[label] for label in labels]


def _normalize_label(label: str) -> str:
    text = normalize("NFKC", label).casefold().strip().rstrip(".")
    return re.sub(r"[\s_]+|(?<=[^\W\d])-(?=[^\W\d])|^-$", " ", text).strip()
