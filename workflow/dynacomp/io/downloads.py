"""Resumable downloads, verified by checksum and cached for all of a user's studies."""

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import requests

from dynacomp.errors import InputError
from dynacomp.io.checksums import compute_checksum, get_user_cache_directory

_MAX_CONNECTIONS = 8
_TIMEOUT_S = 60


def fetch_file(url: str, sha256: str, path: Path) -> None:
    """Download `url` to `path`, or copy it from the cache, and verify it against `sha256`.

    A range in `url`, such as `{000..999}`, produces a directory with a single checksum.
    """
    cached_path = get_user_cache_directory() / "downloads" / sha256
    partial_path = path.with_name(f".{path.name}.{sha256[:12]}.part")
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(InputError):
        if compute_checksum(cached_path) == sha256:
            _remove_path(partial_path)
            return _link_or_copy(cached_path, path)
    try:
        _download_url(url, partial_path)
    except requests.RequestException as error:
        raise InputError(
            f"{url}: the download failed ({error}); run again to resume it, or set `data_mirror`"
        ) from error
    if compute_checksum(partial_path) != sha256:
        _remove_path(partial_path)
        raise InputError(
            f"{url}: the download is not the expected file (sha256 {sha256}); run again, or "
            "set `data_mirror`"
        )
    partial_path.replace(path)
    with suppress(OSError):  # The shared cache is optional; ignore errors such as ENOSPC.
        _remove_path(cached_path)
        _link_or_copy(path, cached_path)


def _download_url(url: str, partial_path: Path) -> None:
    if not (range_match := re.search(r"\{(\d+)\.\.(\d+)\}", url)):
        return _resume_download(url, partial_path)
    range_start, range_end = range_match.groups()
    names = (
        f"{file_number:0{len(range_start)}}"
        for file_number in range(int(range_start), int(range_end) + 1)
    )
    urls = [url.replace(range_match[0], name) for name in names]
    partial_path.mkdir(exist_ok=True)
    with ThreadPoolExecutor(_MAX_CONNECTIONS) as pool:
        list(
            pool.map(
                _resume_download,
                urls,
                (partial_path / file_url.rpartition("/")[2] for file_url in urls),
            )
        )


def _resume_download(url: str, partial_path: Path) -> None:
    received_bytes = partial_path.stat().st_size if partial_path.exists() else 0
    headers = {"Accept-Encoding": "identity"} | (
        {"Range": f"bytes={received_bytes}-"} if received_bytes else {}
    )
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_S) as response:
        if response.status_code == requests.codes.range_not_satisfiable:  # already complete
            return
        response.raise_for_status()
        with partial_path.open(
            "ab" if response.status_code == requests.codes.partial else "wb"
        ) as file:
            file.writelines(response.iter_content(2**16))


def _link_or_copy(source: Path, target: Path) -> None:
    """Hard-link `source` to `target` on the same file system, and copy it otherwise."""

    def link_file(source_file: str | Path, target_file: str | Path) -> None:
        try:
            os.link(source_file, target_file)
        except OSError:
            shutil.copyfile(source_file, target_file)

    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.with_name(f".draft-{uuid4().hex[:12]}")
    try:
        if source.is_dir():
            shutil.copytree(source, temporary_path, copy_function=link_file)
        else:
            link_file(source, temporary_path)
        temporary_path.replace(target)
    finally:
        _remove_path(temporary_path)


def _remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
