"""Published eigenworms: a matrix in a .mat, .npy or text file."""

from pathlib import Path

import numpy as np

from dynacomp.errors import InputError
from dynacomp.io.containers.tree import open_container
from dynacomp.io.file_type import FileType, detect_file_type, translate_io_errors
from dynacomp.io.tables.table import read_table

_MAX_MODE_OVERLAP = 0.02


def read_basis(path: Path) -> np.ndarray:
    """Read orthogonal eigenworms with shape (mode, angle), transposing the file's if necessary."""
    with translate_io_errors(path):
        if detect_file_type(path) in (FileType.TEXT, FileType.WORKBOOK):
            table = read_table(path)
            return _orient_basis(table.values[table.get_nonempty_mask()])
        with open_container(path) as root:
            nodes = [node for node in (root, *root.walk()) if len(node.shape or ()) == 2]
            matrices = [node for node in nodes if 1 not in (node.shape or ())]
            if len(matrices) != 1:
                raise InputError(
                    f"holds {len(matrices)} matrices; a basis file must hold exactly one"
                )
            return _orient_basis(matrices[0].read_numbers())


def _orient_basis(matrix: np.ndarray) -> np.ndarray:
    """Put the modes in rows: the shorter axis, or the smoother one if `matrix` is square."""
    if matrix.shape[0] == matrix.shape[1]:
        roughness = [np.abs(np.diff(candidate[:3])).sum() for candidate in (matrix, matrix.T)]
        matrix = matrix if roughness[0] < roughness[1] else matrix.T
    basis = matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T
    leading = basis[:6] / np.linalg.norm(basis[:6], axis=1, keepdims=True)
    overlap = np.abs(leading @ leading.T - np.eye(len(leading))).max()
    if len(basis) < 3 or not overlap < _MAX_MODE_OVERLAP:
        raise InputError(
            f"a basis needs 3 or more orthogonal modes; this {matrix.shape[0]} by "
            f"{matrix.shape[1]} matrix has modes that overlap by {overlap:.2g}"
        )
    return basis
