"""The Zimmer lab's MAT files: a struct for one worm, an array of them, or a struct of cells."""

import numpy as np

from dynacomp.core.sheet import TraceColumns
from dynacomp.errors import AmbiguousInputError, InputError
from dynacomp.io.containers.node import Node
from dynacomp.io.reader_utils import make_event, select_accepted_cells
from dynacomp.io.traces import InputFile, Traces, orient_time_first

_TRACE_FIELDS = ("deltaFOverF_bc", "traces", "deltaFOverF")
_TIME_FIELDS = ("tv", "timeVectorSeconds")
_STATES_BY_CODE = {1: "forward", 2: "reverse", 3: "reverse", 4: "turn"}
_STATES_BY_NAME = {
    **dict.fromkeys(["fwd", "slow"], "forward"),
    **dict.fromkeys(["rev1", "rev2", "revsus"], "reverse"),
    **dict.fromkeys(["dt", "vt", "dturn", "vturn"], "turn"),
}


def can_read(file: InputFile) -> bool:
    return bool(_find_structs(file.root))


def read(file: InputFile, source: TraceColumns) -> Traces:
    """Read one worm's bleach-corrected dF/F and its fictive states."""
    struct, field = _select_struct(file.root, source.variable)
    worms = _split_by_worm(struct)
    if (source.worm is None and len(worms) > 1) or (source.worm or 1) > len(worms):
        message = f"holds {len(worms)} worms; set `worm` to a number from 1 to {len(worms)}"
        raise AmbiguousInputError(message, "worm", range(1, len(worms) + 1))
    worm = worms[(source.worm or 1) - 1]
    node, time = (
        worm.require_node(*([field] if field else _TRACE_FIELDS)),
        worm.require_node(*_TIME_FIELDS).read_vector(),
    )
    values, notes = (
        orient_time_first(node.read_numbers(), node.name, len(time), "rows"),
        [f"read {node.name}"],
    )
    labels = worm.find("NeuronNames", "IDs", "ID1")
    names = labels.read_strings() if labels else []
    names += [""] * (values.shape[1] - len(names))  # MATLAB omits trailing empty cells.
    if (excluded := worm.find("exclusionList")) and len(names) == values.shape[1]:
        is_accepted = ~np.isin(np.arange(len(names)) + 1, excluded.read_vector())
        rows = select_accepted_cells(is_accepted, len(names), "exclusionList", notes)
        values, names = values[:, rows], [names[row] or str(row + 1) for row in rows]
    if states := worm.find("States", "FiveStates"):
        notes.append(
            "the states are fictive: they were inferred from an immobilised worm's neurons"
        )
    switches = worm.find("stimulus/switchtimes")
    return Traces(
        "Zimmer MAT",
        values,
        time=time,
        worm_count=len(worms),
        names=names,
        signal="dff" if not field or field in _TRACE_FIELDS else None,
        series={"state": _read_states(states, len(time))} if states else {},
        events=[make_event("stimulus switch", time_s) for time_s in switches.read_vector()]
        if switches
        else [],
        inferred_metadata={"system": "worm", "condition": "immobilised"},
        notes=notes,
    )


def _is_recording_struct(node: Node) -> bool:
    return any(
        group and group.find(*_TRACE_FIELDS) and group.find(*_TIME_FIELDS)
        for group in (node, node.find("1"))
    )


def _find_structs(root: Node) -> list[Node]:
    return (
        [root]
        if _is_recording_struct(root)
        else [*filter(_is_recording_struct, root.children.values())]
    )


def _select_struct(root: Node, variable: str | None) -> tuple[Node, str]:
    """Return the struct that `variable` selects, and the field that it names or ""."""
    structs = _find_structs(root)
    if variable is None and len(structs) == 1:
        return structs[0], ""
    if variable:
        node = root.require_node(variable)
        parent, _, field = node.name.rpartition("/")
        if _is_recording_struct(node):
            return node, ""
        if _is_recording_struct(struct := root.require_node(parent) if parent else root):
            return struct, field
    names = [struct.name for struct in structs]
    raise AmbiguousInputError(
        f"`variable` must be one of the structs {names}, or a field of one", "variable"
    )


def _split_by_worm(struct: Node) -> list[Node]:
    """Return one group per worm, containing that worm's entry of each field of `struct`."""
    if not struct.find(*_TRACE_FIELDS):
        return list(struct.children.values())

    def build_worm_group(number: str) -> Node:
        fields = {name: field.find(number) for name, field in struct.children.items()}
        return Node(
            struct.name,
            list_children=lambda: {name: field for name, field in fields.items() if field},
        )

    return [
        build_worm_group(number) for number in struct.require_node(*_TRACE_FIELDS).children
    ] or [struct]


def _read_states(node: Node, frame_count: int) -> np.ndarray:
    if node.shape is not None:
        return np.array(
            [_STATES_BY_CODE.get(code, "") for code in node.read_vector().tolist()], str
        )
    if codes := node.find("fiveStates"):  # zero-based codes
        names_by_code = dict(
            enumerate(label.lower() for label in node.require_node("fiveStateNames").read_strings())
        )
        labels = (names_by_code.get(code, "") for code in codes.read_vector().tolist())
        return np.array([_STATES_BY_NAME.get(label, label) for label in labels], str)
    states = np.full(frame_count, "", "U7")
    for name, state in _STATES_BY_NAME.items():
        flags = node.require_node(name).read_vector() if node.find(name) else np.zeros(frame_count)
        if len(flags) != frame_count:
            raise InputError(f"{node.name}/{name} has {len(flags)} values for {frame_count} frames")
        states[flags == 1] = state
    return states
