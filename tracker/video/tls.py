"""TLS certificate verification for network streams."""

import errno
import io
import os
import socket
import ssl
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import av
import certifi
lazy import requests

from tracker.messages.parameters import format_parameter
from tracker.messages.sanitisation import redact_url
from tracker.video.live import LiveOptions

DEFAULT_PORTS = frozendict(https=443, rtsps=322, rtmps=443)


def get_ca_file(options: LiveOptions) -> str:
    """Return the path of the PEM file of trusted certificates."""
    # The FFmpeg in PyAV's wheel searches only Red Hat's CA bundle path.
    return str(options.certificate or os.environ.get("SSL_CERT_FILE") or certifi.where())


def diagnose_certificate_error(url: str, options: LiveOptions) -> str | None:
    """Repeat the TLS handshake to get the verification error, which FFmpeg does not report.

    No credentials are sent. Returns None if the certificate is not the cause of the failure.
    """
    try:
        context = ssl.create_default_context(cafile=get_ca_file(options))
    except OSError:
        return f"{get_ca_file(options)} is not a certificate in PEM format"
    with suppress(OSError, ValueError, KeyError):
        url_parts = urlsplit(redact_url(url))
        default_port = DEFAULT_PORTS[url_parts.scheme]
        host, port = url_parts.hostname, url_parts.port or default_port
        with socket.create_connection((host, port), options.timeout_s) as connection:
            try:
                context.wrap_socket(connection, server_hostname=host).close()
            except ssl.SSLCertVerificationError as error:
                return (
                    f"its TLS certificate is not trusted ({error.verify_message.rstrip('.')}); if "
                    "it is the camera's own certificate, pass it with "
                    f"{format_parameter('certificate')}, or pass "
                    f"{format_parameter('insecure', True)}"
                )
    return None


def fetch_hls_resource(
    options: LiveOptions, url: str, _flags: int, io_options: dict[str, Any]
) -> io.BytesIO:
    """Download a playlist or a segment, as PyAV's `io_open` callback.

    FFmpeg's own HLS client does not apply the TLS options to segment requests.
    """
    headers = {}
    if "offset" in io_options:
        last_byte = int(io_options["end_offset"]) - 1 if "end_offset" in io_options else ""
        headers["Range"] = f"bytes={io_options['offset']}-{last_byte}"
    try:
        response = requests.get(
            url,
            headers=headers,
            timeout=options.timeout_s,
            verify=not options.insecure and get_ca_file(options),
        )
    except OSError:
        raise av.error.OSError(errno.EIO, "the connection failed") from None
    if not response.ok:
        raise av.error.OSError(errno.ENOENT, f"the server returned HTTP {response.status_code}")
    return io.BytesIO(response.content)
