import pytest

from tests.outputs.projects import make_two_target_project
from tests.video.audio_clips import write_audio_clip
from tracker import save_project


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """A 50-frame video at 25 fps, with an audio stream and location metadata."""
    path = tmp_path_factory.mktemp("outputs") / "clip.mp4"
    return write_audio_clip(path, tags={"location": "+48.8583+002.2945/", "title": "Eiffel"})


@pytest.fixture
def project(clip):
    return make_two_target_project(clip)


@pytest.fixture
def project_path(project, tmp_path, monkeypatch):
    """The path of the saved `project`, whose directory becomes the working directory."""
    monkeypatch.chdir(tmp_path)
    save_project(project, "clip.l2ecm")
    return tmp_path / "clip.l2ecm"
