"""Principal component analysis: the best affine reconstruction of a given rank; ignores time."""

import numpy as np

from dynacomp.reconstruction.block import WindowBlock


def reconstruct_windows(block: WindowBlock, latent_dim: int) -> np.ndarray:
    """Project each window of `block` onto its first `latent_dim` principal components."""
    return block.centre + block.scores[..., :latent_dim] @ block.compute_axes(latent_dim)
