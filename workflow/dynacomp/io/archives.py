"""Safe extraction of tar archives."""

import logging
import shutil
import tarfile
import zlib
from pathlib import Path, PureWindowsPath

from dynacomp.errors import InputError, prefix_errors
from dynacomp.io import limits
from dynacomp.io.file_type import make_corruption_error

log = logging.getLogger(__name__)


def extract_archive(archive: Path, output_directory: Path) -> None:
    """Extract the regular files of `archive` and create `output_directory` atomically.

    Links and devices are skipped, and no owner, mode or modification time is restored.
    """
    temporary_directory = output_directory.with_name(f".draft-{output_directory.name}")
    shutil.rmtree(temporary_directory, ignore_errors=True)
    temporary_directory.mkdir(parents=True)
    try:
        with prefix_errors(archive):
            _extract_regular_files(archive, temporary_directory)
        temporary_directory.replace(output_directory)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


def _extract_regular_files(archive: Path, output_directory: Path) -> None:
    total_bytes = 0

    def filter_member(member: tarfile.TarInfo, destination: str) -> tarfile.TarInfo | None:
        nonlocal total_bytes
        name = PureWindowsPath(member.name)  # accepts both path separators
        if name.anchor:  # `data_filter` would make the path relative instead of rejecting it
            raise tarfile.AbsolutePathError(member)
        if not member.isfile():
            if not member.isdir():
                log.warning("%s: skipped %r, which is a link or device", archive, member.name)
            return None
        total_bytes += member.size
        limits.check_unpacked_bytes(total_bytes)
        member = member.replace(name=name.as_posix(), mode=None, mtime=None)  # type: ignore[arg-type]
        return tarfile.data_filter(member, destination)

    try:
        with tarfile.open(archive) as tar:
            tar.extractall(output_directory, filter=filter_member)
    except tarfile.FilterError as error:
        raise InputError(
            f"its member {error.tarinfo.name!r} points outside the archive; recreate the archive "
            "with relative paths"
        ) from error
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise make_corruption_error(archive, error) from error
