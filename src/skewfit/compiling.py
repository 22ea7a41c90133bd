"""How the library's loops are compiled by numba, and two instructions that numba cannot write.

The first fit after an install waits for the compiler. So compiled code keeps to loops over arrays
that it is handed, as array expressions and allocations each take far longer to compile.
"""

from contextlib import suppress
from typing import Any

import numba
from llvmlite import ir
from numba import extending
from numba.core.caching import FunctionCache

# numba's type hints do not cover the way that these two are used here.
_njit: Any = numba.njit
intrinsic: Any = extending.intrinsic
_SHARED = {"error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(**options: Any) -> Any:
    """Return the decorator of a function that Python calls. It releases the GIL.

    Its machine code is cached on disk where that works, and otherwise compiled in each process.
    """

    def decorate(function: Any) -> Any:
        dispatcher = _njit(nogil=True, **_SHARED, **options)(function)
        with suppress(RuntimeError):  # No folder can be written.
            dispatcher._cache = _OptionalCache(function)
        return dispatcher

    return decorate


class _OptionalCache(FunctionCache):
    """numba's cache, for which a damaged file or a failed write is only a miss."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling may raise anything.
            with suppress(OSError):
                self.flush()  # So that the next write replaces what is damaged.
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def inner(*, allocates: bool = False, **options: Any) -> Any:
    """Return the decorator of a function that only compiled code calls.

    Unless it allocates, it counts no references to its arrays, which can cost more than its work.
    """
    return _njit(no_cpython_wrapper=True, _nrt=allocates, **_SHARED, **options)


@intrinsic
def add_four(_: Any, table: Any, at: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Add four numbers to a flat table of float64 from `at` on, in one instruction."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, start, *numbers = arguments
        four = ir.VectorType(ir.DoubleType(), 4)
        terms = ir.Constant(four, None)
        for place, number in enumerate(numbers):
            terms = builder.insert_element(terms, number, ir.IntType(32)(place))
        data = context.make_array(table)(context, builder, array).data
        address = builder.bitcast(builder.gep(data, [start]), four.as_pointer())
        builder.store(builder.fadd(builder.load(address, align=8), terms), address, align=8)

    return numba.void(table, numba.uint64, *[numba.float64] * 4), generate


@intrinsic
def is_raised(_: Any, flag: Any) -> Any:
    """Read a one-byte array that another thread may set. A plain read could leave its loop."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(flag)(context, builder, arguments[0]).data
        byte = builder.load_atomic(data, "monotonic", 1)
        return builder.icmp_unsigned("!=", byte, byte.type(0))

    return numba.boolean(flag), generate
