import hashlib
import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from tests.evaluation.samples import make_small_scene, write_boxes, write_video
from tracker.evaluation.sequences.downloads import (
    BUILTIN_CLIPS,
    fetch_clip,
    get_definition_path,
    load_clip_definition,
)


class RecordingHandler(SimpleHTTPRequestHandler):
    def log_request(self, *arguments):
        self.server.requests.append(self.path)

    def log_error(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback HTTP server for the synthetic clip that toy.yaml defines."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    scene, directory = make_small_scene(), tmp_path / "served"
    truth = write_boxes(directory / "gt.txt", scene.ground_truth)
    files = {"truth": truth, "video": write_video(directory / "toy.mp4", scene)}
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(RecordingHandler, directory=directory)
    ) as server:
        server.requests = []
        definition = {
            key: {
                "url": f"http://me:secret@127.0.0.1:{server.server_port}/{path.name}",
                "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
            }
            for key, path in files.items()
        }
        (tmp_path / "toy.yaml").write_text(yaml.dump(definition | {"credit": "Rendered"}))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_clip_is_downloaded_once_and_cache_may_be_read_only(run_evaluate, server, tmp_path):
    assert "Rendered" in run_evaluate("toy.yaml").stdout
    cache = tmp_path / "cache/toy"
    assert sorted(os.listdir(cache)) == ["gt.txt", "toy.mp4"]  # noqa: PTH208
    cache.chmod(0o555)
    run_evaluate("toy.yaml")
    cache.chmod(0o755)
    assert server.requests == ["/toy.mp4", "/gt.txt"]


@pytest.mark.parametrize("failure", ["404", "wrong checksum", "refused"])
def test_failed_download_reports_cause_and_leaves_no_file(run_evaluate, server, tmp_path, failure):
    if failure == "404":
        (tmp_path / "served/toy.mp4").unlink()
    elif failure == "wrong checksum":
        (tmp_path / "served/toy.mp4").write_bytes(b"something else")
    else:
        server.shutdown()
        server.server_close()
    errors = run_evaluate("toy.yaml", exit_code=1).stderr
    assert failure in errors.splitlines()[-1]
    assert "secret" not in errors
    assert not list((tmp_path / "cache/toy").iterdir())


def test_cached_file_with_wrong_checksum_is_reported_and_preserved(run_evaluate, server, tmp_path):
    edited_file = write_boxes(tmp_path / "cache/toy/gt.txt", [[1, 2, 3, 4]])
    assert "wrong checksum" in run_evaluate("toy.yaml", exit_code=1).stderr
    assert edited_file.read_text().startswith("1.000")


def test_invalid_definition_reports_unknown_key(run_evaluate, tmp_path):
    (tmp_path / "toy.yaml").write_text("vidoe: x")
    assert "vidoe" in run_evaluate("toy.yaml", exit_code=1).stderr


@pytest.mark.parametrize("name", BUILTIN_CLIPS)
def test_builtin_clip_definition_is_valid(name):
    clip = load_clip_definition(get_definition_path(name))
    assert clip.video.url.startswith("https://")
    assert clip.credit
    assert clip.format


@pytest.mark.parametrize("name", BUILTIN_CLIPS)
def test_builtin_clip_checksums_match_real_files(name, real_data, monkeypatch):
    monkeypatch.setenv("L2ECM_DATA", str(real_data / "downloads"))
    clip = fetch_clip(get_definition_path(name), on_download=lambda path: pytest.fail(f"No {path}"))
    assert clip.frames.parent == real_data.absolute() / "downloads" / name
