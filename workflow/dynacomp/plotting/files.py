"""Write a figure's files: NAME.pdf, NAME.png, its data in NAME.tsv and its caption in NAME.txt."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from threading import Lock

import pandas as pd
import pypdfium2
from matplotlib.figure import Figure
from PIL import Image

from dynacomp.io import provenance
from dynacomp.io.atomic_write import write_atomically, write_text
from dynacomp.io.netcdf import write_table
from dynacomp.plotting import style

PlotFactories = Mapping[str, Callable[[], style.Plot]]
_PDFIUM_LOCK = Lock()  # PDFium is not thread-safe


def save_plots(
    output_directory: Path,
    factories: PlotFactories,
    captions: Mapping[str, str] | None = None,
    dpi: int = style.PRINT_DPI,
    reword: Callable[[str], str] = str,
) -> pd.DataFrame:
    """Draw and write each figure; one that raises `NoDataError` becomes a placeholder.

    The first line of each of `captions` is the title. Returns one row per figure with its `name`,
    `title`, `caption` and `lacking` (the `NoDataError` message, or ""). `reword` is applied to
    those, and to the column `note` of a figure's data.
    """
    rows = []
    for name, create_plot in factories.items():
        title, _, text = reword((captions or {}).get(name, name)).partition("\n")
        with style.use_style():
            try:
                plot, missing_data = create_plot(), ""
                caption = " ".join([*text.split(), *map(reword, plot.notes)])
            except style.NoDataError as error:
                missing_data = reword(str(error))
                caption = f"Not drawn: {missing_data}."
                plot = style.Plot(
                    style.create_figure(style.PAGE_IN, 0.4, constrained=False),
                    pd.DataFrame({"panel": []}),
                )
                plot.figure.text(0.5, 0.5, caption, ha="center", va="center")
            style.freeze_layout(plot.figure)
            _save_images(
                plot.figure, output_directory / f"{name}.pdf", output_directory / f"{name}.png", dpi
            )
        table = plot.numbers
        if "note" in table:
            table = table.assign(note=table["note"].map(reword, na_action="ignore"))
        write_table(table, output_directory / f"{name}.tsv")
        if captions:
            provenance.write_sidecar(path := output_directory / f"{name}.txt")
            write_text(path, f"{title}\n{caption}\n")
        rows.append((name, title, caption, missing_data))
    return pd.DataFrame(rows, columns=["name", "title", "caption", "lacking"])


def _save_images(figure: Figure, pdf_path: Path, png_path: Path, dpi: int) -> None:
    """Write both formats. Below print `dpi` the PNG has 256 colours, and a quarter of the size."""
    provenance.write_sidecar(pdf_path)
    with write_atomically(pdf_path) as temporary_path:
        figure.savefig(temporary_path, dpi=dpi, metadata={"CreationDate": None})
    image = _rasterize_pdf(pdf_path, dpi)
    if dpi < style.PRINT_DPI:
        image = image.quantize(method=Image.Quantize.FASTOCTREE)
    provenance.write_sidecar(png_path)
    with write_atomically(png_path) as temporary_path:
        image.save(temporary_path, dpi=(dpi, dpi), compress_level=3)


def _rasterize_pdf(path: Path, dpi: int) -> Image.Image:
    """Render the PDF's page, which is several times faster than drawing its figure again.

    Its images already have this resolution, so they are not smoothed.
    """
    scale = dpi / 72 * (1 - 1e-6)  # sizes are rounded up, and a rounding error would add a pixel
    with _PDFIUM_LOCK, pypdfium2.PdfDocument(path) as document:
        return document[0].render(scale, rev_byteorder=True, no_smoothimage=True).to_pil()


def remove_figures(output_directory: Path, names: Iterable[str]) -> None:
    """Delete the files of the figures in `names`, except those without a provenance sidecar.

    Those were written by the user.
    """
    for name in names:
        for path in (
            output_directory / f"{name}.{suffix}" for suffix in ("pdf", "png", "tsv", "txt")
        ):
            if provenance.get_sidecar_path(path).is_file():
                path.unlink(missing_ok=True)
                provenance.get_sidecar_path(path).unlink()
