"""Runs the Python code blocks of the README and the docs, in order, in one namespace per page."""

import re
from pathlib import Path

import cv2
import pytest

from tracker.evaluation.scenes import Scene
from tracker.video.writer import VideoWriter

ROOT = Path(__file__).parent.parent
CODE_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if CODE_BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scene = Scene(length=30)
    cv2.imwrite("photo.jpg", scene.render_frame(0))
    with VideoWriter("clip.mp4", (scene.width, scene.height), scene.fps) as writer:
        for image in scene:
            writer.write(image)
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in CODE_BLOCK.finditer(text):
        # Padded, so that a traceback's line numbers are those of the page.
        code = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(code, page, "exec"), namespace)
