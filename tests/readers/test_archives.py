"""Archive extraction, downloads, and the Hallinen study on simulated worms served on loopback."""

import io
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.io import savemat

from dynacomp.errors import InputError
from dynacomp.io.archives import extract_archive
from dynacomp.io.checksums import hash_file
from dynacomp.io.downloads import fetch_file
from dynacomp.io.netcdf import read_dataset
from dynacomp.io.sheet import read_sheet
from dynacomp.simulation.crawling import PIXELS_PER_MM, crawl
from dynacomp.simulation.worms import WormParameters, simulate_worm
from dynacomp.study.config import Config
from dynacomp.study.locations import Locations
from readers.lab_files import save_heat_data
from studies import PROJECT, SMALL_CONFIG, Study


def save_tar(path, *members):
    with tarfile.open(path, "w:gz") as tar:
        for name, member_type, link in [("worm/a.txt", tarfile.REGTYPE, ""), *members]:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.mode = member_type, link, 0o4777
            content = np.random.default_rng(0).bytes(5000) if member.isfile() else b""
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path


def list_relative_paths(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*"))


@pytest.mark.parametrize("name", ["../out.txt", "worm/../../out.txt", "{}/out.txt", "..\\out.txt"])
def test_extract_archive_rejects_path_traversal_and_cleans_up(tmp_path, name):
    archive = save_tar(tmp_path / "a.tar.gz", (name.format(tmp_path), tarfile.REGTYPE, ""))
    with pytest.raises(InputError, match=r"a\.tar\.gz: its member .* points outside"):
        extract_archive(archive, tmp_path / "unpacked")
    assert list_relative_paths(tmp_path) == ["a.tar.gz"]


def test_extract_archive_creates_only_regular_files(tmp_path, caplog):
    archive = save_tar(
        tmp_path / "a.tar.gz",
        ("up", tarfile.SYMTYPE, ".."),
        ("up/b.txt", tarfile.REGTYPE, ""),
        ("hard", tarfile.LNKTYPE, "../a.tar.gz"),
        ("pipe", tarfile.FIFOTYPE, ""),
    )
    extract_archive(archive, directory := tmp_path / "unpacked")
    assert list_relative_paths(directory) == ["up", "up/b.txt", "worm", "worm/a.txt"]
    assert not (tmp_path / "b.txt").exists()
    assert not (directory / "worm/a.txt").stat().st_mode & 0o4111
    assert caplog.text.count("is a link or device") == 3


def test_extract_archive_rejects_truncated_or_oversized_archive(tmp_path, monkeypatch):
    archive = save_tar(tmp_path / "a.tar.gz", ("b.txt", tarfile.REGTYPE, ""))
    monkeypatch.setattr("dynacomp.io.limits.MAX_UNPACKED_BYTES", 9000)
    with pytest.raises(InputError, match="10,000 bytes, which is over the limit of 9,000"):
        extract_archive(archive, tmp_path / "unpacked")
    archive.write_bytes(archive.read_bytes()[:3000])
    with pytest.raises(InputError, match="truncated"):
        extract_archive(archive, tmp_path / "unpacked")
    assert list_relative_paths(tmp_path) == ["a.tar.gz"]


def test_hallinen_sheet_refers_to_listed_archives():
    locations = Locations(Config(), PROJECT)
    rows = read_sheet(PROJECT / "config/hallinen.tsv", locations.locate)
    assert [row.indicator for row in rows] == ["gcamp"] * 11 + ["gfp"] * 11
    assert len({locations.rule_outputs[str(row.path)] for row in rows}) == 3
    with pytest.raises(InputError, match="points outside its archive"):
        locations.locate("dataset:hallinen2021/AML18_moving.tar.gz/../other")


class FaultInjectingHandler(BaseHTTPRequestHandler):
    """Serve `server.directory`, injecting one fault from `server.faults` per request."""

    def do_GET(self):
        content = (self.server.directory / Path(self.path).name).read_bytes()
        fault = self.server.faults.pop(0) if self.server.faults else None
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.starts.append(start)
        content = content[start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        faulty_responses = {"interrupted": content[: len(content) // 2], "corrupt": content[::-1]}
        self.wfile.write(faulty_responses.get(fault, content))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("DYNACOMP_CACHE", str(tmp_path_factory.mktemp("cache")))
    with HTTPServer(("127.0.0.1", 0), FaultInjectingHandler) as server:
        server.starts = []
        server.directory, server.faults = tmp_path_factory.mktemp("served"), []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("fault", "cause"), [("interrupted", "download failed"), ("corrupt", "not the expected file")]
)
def test_fetch_file_leaves_no_output_on_failure_and_can_be_retried(server, tmp_path, fault, cause):
    digest = hash_file(save_tar(server.directory / "a.tar.gz"))
    server.faults.append(fault)
    with pytest.raises(InputError, match=cause):
        fetch_file(f"{server.url}/a.tar.gz", digest, tmp_path / "a.tar.gz")
    assert not (tmp_path / "a.tar.gz").exists()
    fetch_file(f"{server.url}/a.tar.gz", digest, tmp_path / "a.tar.gz")
    assert hash_file(tmp_path / "a.tar.gz") == digest and list_relative_paths(tmp_path) == [
        "a.tar.gz"
    ]


def test_fetch_file_resumes_and_uses_shared_cache(server, tmp_path):
    (server.directory / "big").write_bytes(np.random.default_rng(0).bytes(2**19))
    digest, first_path, second_path = (
        hash_file(server.directory / "big"),
        tmp_path / "a/big",
        tmp_path / "b/big",
    )
    server.faults.append("interrupted")
    with pytest.raises(InputError, match="run again to resume"):
        fetch_file(f"{server.url}/big", digest, first_path)
    fetch_file(f"{server.url}/big", digest, first_path)
    fetch_file(f"{server.url}/moved", digest, second_path)
    assert server.starts == [0, 2**18] and hash_file(second_path) == digest
    (reference_file := tmp_path / "plain").touch()
    assert first_path.stat().st_mode == second_path.stat().st_mode == reference_file.stat().st_mode


def save_worm(directory, seed):
    """Write a simulated worm in the Leifer layout, with an ethogram that has no pauses."""
    activity = {"forward": 0.2, "reverse": 0.3, "pause": 0.1}
    worm = simulate_worm(
        WormParameters(activity, duration_s=200, rate_hz=3, neuron_count=8, gap_s=0), seed
    )
    crawled = crawl(worm.time, worm.state, seed)
    x, y = (np.interp(worm.time, crawled.time, axis) for axis in crawled.stage_mm.T)
    time = 20 + worm.time
    time[0] = time[1]
    save_heat_data(
        directory / "heatDataMS.mat",
        worm.green,
        worm.red,
        time,
        clTime=20 + crawled.time,
        behavior={"ethogram": np.where(worm.state == "reverse", -1, 1), "x_pos": x, "y_pos": y},
    )
    pixels = np.nan_to_num(crawled.centerlines_px * 557 / PIXELS_PER_MM)
    savemat(directory / "centerline.mat", {"centerline": pixels.transpose(1, 2, 0)})
    listing = directory.with_name(f"{directory.parent.name}_datasets.txt")
    listing.write_text(f"{directory.name.removesuffix('_MS')} 549\n")
    return worm.state


def test_hallinen_study_from_download_to_ranking(server, tmp_path):
    study, true_states, datasets = Study(tmp_path), {}, []
    sheet = pd.read_csv(PROJECT / "config/hallinen.tsv", sep="\t").iloc[[0, -1]]
    for seed, row in enumerate(sheet.itertuples()):
        collection, archive, root, worm, _ = row.path.removeprefix("dataset:").split("/")
        true_states[row.recording] = save_worm(server.directory / root / worm, seed)
        with tarfile.open(server.directory / archive, "w:gz") as tar:
            tar.add(server.directory / root, root)
        digest = hash_file(server.directory / archive)
        datasets.append(f"{collection}/{archive}\t{digest}\t{server.url}/{archive}\n")
    (tmp_path / "served.tsv").write_text("".join(["file\tsha256\turl\n", *datasets]))
    (tmp_path / "config").mkdir()
    sheet.assign(simulated=True).to_csv(tmp_path / "config/hallinen.tsv", sep="\t", index=False)
    packaged_config = yaml.safe_load((PROJECT / "config/hallinen.yaml").read_text())
    overrides = {"datasets": "served.tsv", "methods": ["pca"]}
    (tmp_path / "config.yaml").write_text(
        yaml.safe_dump(SMALL_CONFIG | packaged_config | overrides)
    )

    server.faults += ["interrupted", "corrupt"]
    output = study.run_snakemake("results/hallinen/tables/ranking.tsv")
    assert "the download failed" in output
    assert "not the expected file" in output

    results = tmp_path / "results/hallinen"
    for name, states in true_states.items():
        frames = read_dataset(results / f"recordings/{name}.nc")["frame"].values
        assert frames[[0, -1]].tolist() == [1, 549]
        inferred_states = read_dataset(results / f"behaviour/{name}.nc")["state"].values
        assert np.mean(inferred_states == states[frames]) > 0.85
    windows = pd.read_csv(results / "tables/windows.tsv", sep="\t")
    starts = windows.query("recording == 'AML310-20200130_105254'")["start_s"]
    assert starts.min() < 50 < 75 < starts.max()
    assert not starts.between(51, 74).any()
    ranking = pd.read_csv(results / "tables/ranking.tsv", sep="\t")
    for indicator in ("gcamp", "gfp"):
        assert {*ranking["state"][ranking["indicator"] == indicator]} == {*true_states[name]}
