"""The decorators that compile kernels and their subroutines."""

import contextlib
from collections.abc import Callable
from functools import cache
from typing import Any, cast

import numba
from numba import njit
from numba.core import compiler, types
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from tracker.kernels.cache import KernelCache

# No "nnan": a NaN must still fail comparisons. No "reassoc": sums keep their stated order.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
}


def get_thread_count() -> int:
    """Return the number of cores available to the process, or `NUMBA_NUM_THREADS` if set."""
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. It is single-threaded and releases the GIL."""
    return _compile_cached(function, nogil=True)


def gil_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel that holds the GIL: it is so short that reacquiring it would cost more."""
    return _compile_cached(function, nogil=False)


def _compile_cached[Function: Callable[..., Any]](function: Function, nogil: bool) -> Function:
    dispatcher = njit(nogil=nogil, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # Raised when no cache directory is writable.
        dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


class _LinkOnlyLibrary(JITCodeLibrary):
    """Code that is optimised and compiled to machine code only once linked into a kernel.

    Numba's default library does both for each subroutine, and again for each of its callers.
    """

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Make a function callable from kernels, with positional arguments only."""

    @cache
    def compile_signature(*argument_types: Any) -> Any:
        flags: Any = compiler.Flags()
        cpu_target.options.parse_as_flags(flags, _OPTIONS)
        flags.no_compile = flags.no_cpython_wrapper = True
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _LinkOnlyLibrary(target.codegen(), function.__qualname__)
        return compiler.compile_extra(
            typing, target, function, argument_types, None, flags, {}, library
        )

    class _SubroutineTemplate(AbstractTemplate):
        key = function

        def generic(self, argument_types: Any, _: Any) -> Any:
            # Otherwise each literal argument would compile its own specialisation.
            return compile_signature(*map(types.unliteral, argument_types)).signature

    infer_global(function, types.Function(_SubroutineTemplate))

    @lower_builtin(function, types.VarArg(types.Any))
    def _lower_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = compile_signature(*signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, values)

    return function
