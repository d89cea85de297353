"""A colour-mapped image that looks up one value for each pixel of the output."""

import numpy as np
from matplotlib.backend_bases import RendererBase
from matplotlib.image import BboxImage
from matplotlib.transforms import Affine2D


class PixelImage(BboxImage):
    """Fills its box with the nearest value to each pixel. The first row is at the top.

    `imshow` gives the same pixels, but resamples four floating-point channels to do so.
    """

    def make_image(
        self, renderer: RendererBase, magnification: float = 1.0, unsampled: bool = False
    ) -> tuple[np.ndarray, float, float, Affine2D]:
        values, box = np.asarray(self.get_array()), self.get_window_extent(renderer)
        left, bottom = np.rint(np.multiply(box.min, magnification)) / magnification
        width, height = np.rint(np.abs(box.size) * magnification).clip(1).astype(int)
        rows, row_counts = _find_nearest_cells(values.shape[0], height)
        columns, column_counts = _find_nearest_cells(values.shape[1], width)
        colours = self.to_rgba(values[::-1][rows][:, columns], bytes=True)
        pixels = colours.repeat(column_counts, axis=1).repeat(row_counts, axis=0)
        return pixels, left, bottom, Affine2D()


def _find_nearest_cells(cell_count: int, pixel_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells that hold a pixel's centre, and the number of pixels in each."""
    centres = (np.arange(pixel_count) + 0.5) / pixel_count
    return np.unique((centres * cell_count).astype(int), return_counts=True)
