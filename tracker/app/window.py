"""An OpenCV window. Use it from the main thread only, as macOS demands."""

import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple, Self

import cv2
import mss
import numpy as np

from tracker.box import Box
from tracker.messages.sanitisation import sanitise_text
from tracker.opencv import get_reinstall_command
from tracker.video.frames import Size

NAME = "l2ecm"
SMALL_SCREEN = Box(0, 0, 1280, 720)
"""Assumed when the screen's size cannot be read."""
PROBE_TIMEOUT_S = 20
COCOA_WAIT_S, COCOA_POLL_S = 0.01, 1 / 30
"""On macOS any wait for a key takes 10 ms, so with less time to spare we wait only this often."""

# What waitKeyEx gives under X11, Windows and macOS.
KEY_CODES = {
    "left": (0xFF51, 0x250000, 0xF702),
    "right": (0xFF53, 0x270000, 0xF703),
    "up": (0xFF52, 0x260000, 0xF700),
    "down": (0xFF54, 0x280000, 0xF701),
    "home": (0xFF50, 0x240000, 0xF729),
    "end": (0xFF57, 0x230000, 0xF72B),
    "page up": (0xFF55, 0x210000, 0xF72C),
    "page down": (0xFF56, 0x220000, 0xF72D),
    "enter": (13, 10, 0xFF8D),
    "delete": (0xFFFF, 0x2E0000, 0xF728, 0xFF08, 8, 127),
    "escape": (27,),
    "tab": (9,),
    "space": (32,),
}
KEY_NAMES = {code: name for name, codes in KEY_CODES.items() for code in codes}
SHIFT_CODES = (0xFFE1, 0xFFE2)
"""Qt gives every letter in lower case, but tells of Shift before it."""
MOUSE_ACTIONS = {
    cv2.EVENT_LBUTTONDOWN: "press",
    cv2.EVENT_LBUTTONDBLCLK: "press",
    cv2.EVENT_MOUSEMOVE: "move",
    cv2.EVENT_LBUTTONUP: "release",
    cv2.EVENT_RBUTTONDOWN: "grab",
    cv2.EVENT_MBUTTONDOWN: "grab",
}
PANNING = cv2.EVENT_FLAG_RBUTTON | cv2.EVENT_FLAG_MBUTTON
WHEEL_REST_S = 0.25
PAINT_S, PAINT_CHECKS = 0.5, 3
"""How long a new window has to paint itself, and how many are tried."""


class Mouse(NamedTuple):
    action: str
    x: int
    y: int
    """In pixels of the image shown, however the user has resized the window."""
    shift: bool


def can_open_window() -> bool:
    """Try it in another process, because OpenCV aborts when it fails."""
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if sys.platform == "linux" and not has_display:
        return False
    probe = [sys.executable, "-P", "-c", "import os, cv2; cv2.namedWindow('probe'); os._exit(0)"]
    try:
        return subprocess.run(probe, capture_output=True, timeout=PROBE_TIMEOUT_S).returncode == 0
    except subprocess.TimeoutExpired:
        return False


def why_no_window() -> str:
    if re.search(r"GUI:\s+NONE", cv2.getBuildInformation()):
        return (
            f"this OpenCV is headless (for a window, run {get_reinstall_command('opencv-python')})"
        )
    return "there is no display"


def main_screen() -> Box:
    with suppress(mss.ScreenShotError), mss.MSS() as screens:
        # The first entry spans all the monitors, and is the only one if X lacks RandR.
        monitors = screens.monitors[1:] or screens.monitors
        main = max(monitors, key=lambda monitor: bool(monitor.get("is_primary")))
        return Box(main["left"], main["top"], main["width"], main["height"])
    return SMALL_SCREEN


def _looks_blank() -> bool:
    """Whether the window, which always holds text, shows hardly any colours on an X11 screen."""
    if sys.platform == "linux" and not os.environ.get("WAYLAND_DISPLAY"):
        with suppress(mss.ScreenShotError), mss.MSS() as screens:
            left, top, width, height = cv2.getWindowImageRect(NAME)
            shot = screens.grab((left, top, left + width, top + height))
            return bool(np.count_nonzero(np.bincount(np.asarray(shot)[..., 1].ravel())) < 4)
    return False


class Window:
    def __init__(self, title: str, size: Size, screen: Box) -> None:
        self._title = title
        self._image: np.ndarray | None = None
        self._mouse: list[Mouse] = []
        self._is_shifted, self._checks_left = False, PAINT_CHECKS
        self._polled_s = -COCOA_POLL_S
        self._create(Box.from_centre(*screen.centre, *size))

    def _create(self, place: Box) -> None:
        self._place, self._was_visible = place, False
        self._wheeled_s: float | None = None
        self._shown_s: float | None = None
        cv2.namedWindow(NAME, cv2.WINDOW_NORMAL | cv2.WINDOW_KEEPRATIO | cv2.WINDOW_GUI_NORMAL)
        self.retitle(self._title)
        cv2.resizeWindow(NAME, round(place.width), round(place.height))
        cv2.moveWindow(NAME, round(place.x), round(place.y))
        cv2.setMouseCallback(NAME, self._on_mouse)

    def retitle(self, title: str) -> None:
        self._title = title
        cv2.setWindowTitle(NAME, sanitise_text(f"{NAME}: {title}"))

    def _on_mouse(self, event: int, x: int, y: int, flags: int, _: object) -> None:
        action = MOUSE_ACTIONS.get(event)
        if event == cv2.EVENT_MOUSEWHEEL:
            action = "wheel up" if flags > 0 else "wheel down"
            if flags > 0 or self._wheeled_s:
                self._wheeled_s = time.monotonic()
        elif action == "move" and not flags & cv2.EVENT_FLAG_LBUTTON:
            # macOS does not report a release outside the picture.
            action = "pan" if flags & PANNING else "release"
        if action:
            self._mouse.append(Mouse(action, x, y, bool(flags & cv2.EVENT_FLAG_SHIFTKEY)))

    def _mend_qt(self) -> None:
        """Qt's window has two faults that only a new one is free of."""
        now_s = time.monotonic()
        # The wheel also zooms the window itself, which spoils drags.
        if self._wheeled_s and now_s > self._wheeled_s + WHEEL_REST_S and self.is_open:
            self._checks_left = PAINT_CHECKS
            self._renew(Box(*cv2.getWindowImageRect(NAME)))
        # On a busy machine it can miss the news that it is on the screen, and then never paints.
        elif self._checks_left and self._shown_s and now_s > self._shown_s + PAINT_S:
            self._checks_left -= 1
            self._shown_s, is_blank = None, self.is_open and _looks_blank()
            if is_blank:
                self._renew(self._place)
            else:
                self._checks_left = 0

    def _renew(self, place: Box) -> None:
        cv2.destroyWindow(NAME)
        self._create(place)
        if self._image is not None:
            self.show(self._image)

    @property
    def is_open(self) -> bool:
        try:
            visible = cv2.getWindowProperty(NAME, cv2.WND_PROP_VISIBLE) > 0
        except cv2.error:  # Qt throws once its last window is gone.
            return False
        # Some back ends never report a window as visible.
        self._was_visible |= visible
        return visible or not self._was_visible

    def show(self, image: np.ndarray) -> None:
        self._image, self._shown_s = image, self._shown_s or time.monotonic()
        if self.is_open:  # Or imshow would open it again.
            cv2.imshow(NAME, image)

    def events(self, wait_s: float) -> list[Mouse | str]:
        """Paint, wait up to `wait_s` for a key, and return the mouse's moves and the key's name."""
        is_rushed = sys.platform == "darwin" and wait_s < COCOA_WAIT_S
        if is_rushed and time.monotonic() - self._polled_s < COCOA_POLL_S:
            time.sleep(wait_s)
            return []
        code = cv2.waitKeyEx(max(int(wait_s * 1000), 1))
        self._polled_s = time.monotonic()
        if cv2.currentUIFramework() == "QT":
            self._mend_qt()
        events: list[Mouse | str] = [*self._mouse]
        self._mouse.clear()
        if code in KEY_NAMES:
            events.append(KEY_NAMES[code])
        elif code != -1 and -128 <= code < 256 and (letter := chr(code % 256)).isprintable():
            if code < 0:  # From Qt, a Latin-1 capital as a signed byte.
                letter = letter.lower()
            events.append(letter.upper() if self._is_shifted else letter)
        if code != -1:
            self._is_shifted = code in SHIFT_CODES
        return events

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        cv2.destroyAllWindows()
        cv2.waitKey(1)  # macOS removes the window only when it next handles events.
