"""The attractors of the noise-free phase dynamics, and their basins."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from dynacomp.behaviour.phase.angle import FloatArray
from dynacomp.behaviour.phase.langevin import Langevin
from dynacomp.behaviour.phase.reversals import MIN_CRAWL_CYCLES_PER_S

_TRANSIENT_S, _ORBIT_S, _ORBIT_FRAMES = 120.0, 60.0, 3840
_MAX_ORBIT_DISTANCE = 0.1  # distance in (cos φ, sin φ, ω over half its range)


class Attractor(NamedTuple):
    """`kind` is `forward` or `reverse` if φ completes a cycle within a minute, else `pause`."""

    kind: str
    orbit: FloatArray  # (frame, 2): φ, not wrapped, and ω


class Basins(NamedTuple):
    attractors: list[Attractor]
    phi: FloatArray  # centres of the grid's cells
    omega: FloatArray
    attractor_indices: NDArray[np.intp]  # (omega, phi): the index of each cell's attractor

    @property
    def kinds(self) -> list[str]:
        return [attractor.kind for attractor in self.attractors]

    def classify_frames(self, phi: FloatArray, omega: FloatArray) -> NDArray[np.str_]:
        """Return the kind of attractor that each frame converges to; "" where an input is NaN.

        A frame that crawls in a direction without an attractor is also "". Brief or abrupt
        reversals may produce none, and the basin that contains them would be the wrong label.
        """
        is_finite = np.isfinite(phi + omega)
        column = np.floor((phi[is_finite] + np.pi) / (2 * np.pi) * len(self.phi)).astype(int)
        row = np.searchsorted((self.omega[1:] + self.omega[:-1]) / 2, omega[is_finite])
        index = np.full(len(phi), -1)
        index[is_finite] = self.attractor_indices[row, column % len(self.phi)]
        for direction, sign in (("forward", 1), ("reverse", -1)):
            if direction not in self.kinds:
                index[sign * omega > 2 * np.pi * MIN_CRAWL_CYCLES_PER_S] = -1
        return np.array([*self.kinds, ""])[index]


def find_basins(model: Langevin, cells: int = 72) -> Basins:
    """Integrate a `cells` by `cells` grid over the data's range of ω; group the ends by orbit."""
    centre, half_width, _ = model.omega_range
    unit_grid = (2 * np.arange(cells) + 1) / cells - 1
    phi, omega = np.pi * unit_grid, centre + half_width * unit_grid
    starts = np.stack(np.meshgrid(phi, omega), axis=-1).reshape(-1, 2)
    end_states = model.integrate_flow(starts, _TRANSIENT_S, 1)[:, 0]

    # Far beyond the data's range the force is only the edge friction, which allows one cycle in
    # each direction. A weak friction approaches it very slowly, so such states are not told apart.
    max_omega = 2 * (abs(centre) + half_width)

    def embed_points(points: FloatArray) -> FloatArray:
        scaled_omega = points[:, 1].clip(-max_omega, max_omega) / half_width
        return np.column_stack([np.cos(points[:, 0]), np.sin(points[:, 0]), scaled_omega])

    def is_near_orbit(points: FloatArray, tree: KDTree) -> NDArray[np.bool_]:
        distances, _ = tree.query(embed_points(points), distance_upper_bound=_MAX_ORBIT_DISTANCE)
        return np.isfinite(distances)

    attractors: list[Attractor] = []
    trees: list[KDTree] = []
    index = np.full(len(end_states), -1)
    while len(unassigned := np.flatnonzero(index < 0)):
        converged_states = model.integrate_flow(end_states[unassigned[:1]], 10 * _TRANSIENT_S, 1)
        orbit = model.integrate_flow(converged_states[:, 0], _ORBIT_S, _ORBIT_FRAMES)[0]
        # A majority suffices: the fastest part of an orbit is sampled too sparsely to match itself.
        matches = [is_near_orbit(orbit, tree).mean() > 0.5 for tree in trees]
        attractor_index = index[unassigned[0]] = [*matches, True].index(True)
        if not any(matches):
            attractors.append(Attractor(_classify_orbit(orbit), orbit))
            trees.append(KDTree(embed_points(orbit)))
            index[unassigned[is_near_orbit(end_states[unassigned], trees[-1])]] = attractor_index
    return Basins(attractors, phi, omega, index.reshape(cells, cells))


def _classify_orbit(orbit: FloatArray) -> str:
    cycle_count = (orbit[-1, 0] - orbit[0, 0]) / (2 * np.pi)
    return "forward" if cycle_count >= 1 else "reverse" if cycle_count <= -1 else "pause"
