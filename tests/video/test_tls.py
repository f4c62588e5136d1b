"""TLS verification, with loopback servers that have self-signed certificates."""

import shutil
import ssl
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.video.clips import decode_frame_index, write_clip
from tests.video.mjpeg import MjpegCamera
from tracker.errors import FileError
from tracker.video import tls
from tracker.video.live import LiveOptions
from tracker.video.source import open_source

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")


def enable_tls(server, directory, host="127.0.0.1"):
    """Wrap the server's socket with a new self-signed certificate, and return its path."""
    key, certificate = directory / f"{host}.key", directory / f"{host}.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=cam"
    command += f" -addext subjectAltName=IP:{host}"
    file_arguments = "-keyout", key, "-out", certificate
    subprocess.run([*command.split(), *file_arguments], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    return certificate


def read_first_index(url, **options):
    with open_source(url, live=LiveOptions(**options)) as source:
        return decode_frame_index(next(source).image)


@pytest.mark.parametrize("scheme", ["https", "rtsps"])
def test_untrusted_certificate_error_names_the_options(tmp_path, scheme):
    enable_tls(camera := MjpegCamera(), tmp_path)
    with (
        camera,
        pytest.raises(FileError, match=r"self.signed.*`certificate`.*`insecure=True`") as error,
    ):
        open_source(camera.url.replace("http://", f"{scheme}://me:s3cret@"))
    assert "s3cret" not in str(error.value)
    assert camera.connection_count == 0


def test_each_trust_setting_accepts_self_signed_certificate(tmp_path, monkeypatch):
    certificate = enable_tls(camera := MjpegCamera(), tmp_path)
    url = camera.url.replace("http", "https")
    with camera:
        with pytest.raises(FileError, match="not a certificate"):
            read_first_index(url, certificate=tmp_path / "missing.pem")
        indices = [
            read_first_index(url, certificate=certificate),
            read_first_index(url, insecure=True),
        ]
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        indices.append(read_first_index(url))
        monkeypatch.delenv("SSL_CERT_FILE")
        monkeypatch.setattr(tls.certifi, "where", lambda: certificate)
        indices.append(read_first_index(url))
    assert indices == sorted(set(indices))


def test_trusted_certificate_for_other_host_is_rejected(tmp_path):
    certificate = enable_tls(camera := MjpegCamera(), tmp_path, "127.0.0.2")
    with camera, pytest.raises(FileError, match="mismatch"):
        read_first_index(camera.url.replace("http", "https"), certificate=certificate)


@pytest.mark.parametrize("name", ["a.m3u8", "a.mp4"])
def test_trust_settings_apply_to_hls_segments_and_recordings(tmp_path, name):
    write_clip(
        tmp_path / name, 30, muxer_options={"movflags": "faststart"} if name == "a.mp4" else {}
    )
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        certificate = enable_tls(server, tmp_path)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        url = f"https://127.0.0.1:{server.server_port}/{name}"
        try:
            assert read_first_index(url, certificate=certificate) == 0
            assert read_first_index(url, insecure=True) == 0
            with pytest.raises(FileError, match="not trusted"):
                read_first_index(url)
            with pytest.raises(FileError, match="404"):
                read_first_index(url.replace("/a.", "/b."), insecure=True)
        finally:
            server.shutdown()
