"""Diagnosis of a broken OpenCV installation.

OpenCV's four distributions install the same files, so installing or removing one can break another.
"""

import sys

from tracker.errors import TrackerError


def get_reinstall_command(package: str) -> str:
    """Return the shell command that restores the files of the OpenCV distribution `package`."""
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    # Without --force-reinstall, pip considers the requirement satisfied.
    return f"{python} -m pip install --force-reinstall --no-deps {package}"


def require_opencv() -> None:
    """Import OpenCV.

    Raises:
        TrackerError: OpenCV is missing, incomplete or lacks a system library. The message gives
            the command that repairs it.
    """
    try:
        # Uninstalling one distribution leaves an empty `cv2` that still imports.
        from cv2 import warpAffine  # noqa: F401
    except (ImportError, AttributeError) as error:
        if "cannot open shared object" in str(error):
            remedy = "apt install libgl1 libglib2.0-0, or use the headless build: "
            remedy += get_reinstall_command("opencv-python-headless")
        else:
            remedy = get_reinstall_command("opencv-python")
        cause = str(error).splitlines()[0]
        raise TrackerError(f"Cannot import OpenCV ({cause}); run {remedy}") from None
