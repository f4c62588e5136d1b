"""The on-disk cache of compiled kernels."""

import contextlib
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.serialize import dumps

from tracker.storage.files import make_writable_directory, replace_atomically

_SOURCE_DIGEST = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class _ChecksummedStore:
    """One file per compiled kernel, prefixed with a checksum of its code and of its sources.

    Numba's store has no checksum, so it executes corrupt machine code. It also writes its index
    before the code, so a failed write leaves stale code under a new entry.
    """

    def __init__(self, stem: str, source_stamp: object) -> None:
        self._stem = stem
        # Numba checks only the kernel's own file, not those of the subroutines linked into it.
        self._source_version = repr((numba.__version__, source_stamp, _SOURCE_DIGEST))

    def load(self, key: object) -> Any:
        with contextlib.suppress(OSError):
            content = self._get_path(key).read_bytes()
            checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if checksum == self._compute_checksum(key, code):
                return pickle.loads(code)
        return None

    def save(self, key: object, compiled: object) -> None:
        code = dumps(compiled)
        with replace_atomically(self._get_path(key)) as temporary_path:
            temporary_path.write_bytes(self._compute_checksum(key, code) + code)

    def _compute_checksum(self, key: object, code: bytes) -> bytes:
        return hashlib.sha256(f"{self._source_version}{key}".encode() + code).digest()

    def _get_path(self, key: object) -> Path:
        return Path(f"{self._stem}.{hashlib.sha256(str(key).encode()).hexdigest()[:16]}.nbc")


class _WritabilityCheckMixin:
    """Numba tests each directory with tempfile, which hangs on Windows if it is not writable."""

    def ensure_cache_path(self: Any) -> None:
        make_writable_directory(Path(self.get_cache_path()))


class _CacheImplementation(CompileResultCacheImpl):
    _locator_classes: Any = [  # noqa: RUF012
        type(locator.__name__, (_WritabilityCheckMixin, locator), {})
        for locator in CompileResultCacheImpl._locator_classes
    ]


class KernelCache(FunctionCache):
    """Numba's function cache, changed never to return stale code or to raise an I/O error."""

    _impl_class = _CacheImplementation

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stem = Path(self.cache_path, self._impl.filename_base)
        self._cache_file = _ChecksummedStore(str(stem), self._impl.locator.get_source_stamp())

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, compiled)
