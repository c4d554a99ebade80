"""Sessions: the state that calls change, apart from the weights that they share."""

from __future__ import annotations

import numbers
import warnings
import weakref
from typing import TYPE_CHECKING, Any, TypeAlias

from pterun import _native
from pterun.errors import CpuFallbackWarning, InputError, NotFoundError
from pterun.metadata import MethodMeta
from pterun.method import Method

if TYPE_CHECKING:
    from typing_extensions import Self

_Handle: TypeAlias = _native.Program | _native.Session | _native.Method | _native.Generator


class Handles:
    """Native objects to close together. It does not keep them alive."""

    def __init__(self) -> None:
        self._open: weakref.WeakValueDictionary[int, _Handle] = weakref.WeakValueDictionary()
        self._is_closed = False

    def add(self, handle: _Handle) -> None:
        self._open[id(handle)] = handle
        if self._is_closed:  # While another thread was making it.
            handle.close()

    def close(self) -> None:
        self._is_closed = True
        # None is taken out, so a thread that closes at the same time also returns with all closed.
        for reference in self._open.valuerefs():
            if (handle := reference()) is not None:
                handle.close()


class LoadedFile:
    """What the sessions of one program have in common."""

    def __init__(self, native: _native.Program, device: str) -> None:
        self.native = native
        self._device = device
        self.is_on_cpu = device.partition(":")[0] == "cpu"
        self._announced: dict[str, object] = {}
        self.methods = [MethodMeta(method) for method in native.methods()]
        self.handles = Handles()
        self.handles.add(native)

    def index(self, name: str) -> int:
        names = [metadata.name() for metadata in self.methods]
        if name not in names:
            raise NotFoundError(f"there is no method {name!r}; the program has {sorted(names)}")
        return names.index(name)

    def announce_fallbacks(self, name: str, method: _native.Method) -> None:
        """Once for each method, however many sessions load it."""
        turn = object()  # Of several threads, one gets its own back.
        is_first = self._announced.setdefault(name, turn) is turn
        if not is_first or self.is_on_cpu:
            return
        if operators := method.cpu_operators():
            message = f"{name}: {self._device} has no kernel for calls of {', '.join(operators)}"
            warnings.warn(f"{message}, so they run on the CPU", CpuFallbackWarning, stacklevel=3)


class Session:
    """A program's mutable buffers and random numbers, such as one conversation's KV cache.

    Make one with `Program.session`. Sessions are independent, and any number may run at once.
    """

    def __init__(self, file: LoadedFile, native: _native.Session) -> None:
        self._file = file
        self._native = native
        self._loaded: dict[str, Method] = {}
        self._handles = Handles()
        self._track(native)

    def load_method(self, name: str) -> Method:
        """Optimize the method if no session has yet, and return that same one from then on."""
        if method := self._loaded.get(name):
            return method
        index = self._file.index(name)
        native = _native.Method(self._file.native, self._native, index)
        self._track(native)
        self._file.announce_fallbacks(name, native)
        return self._loaded.setdefault(name, Method(native, self._file.methods[index]))

    def __call__(self, /, *args: Any, **kwargs: Any) -> list[Any]:
        """Run the method "forward"."""
        return self.load_method("forward")(*args, **kwargs)

    def structured(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the method "forward", and nest its outputs as the exported module did."""
        return self.load_method("forward").structured(*args, **kwargs)

    def copy(self, *, seed: int | None = None) -> Session:
        """A new session that goes on from here, with the same random numbers unless reseeded."""
        return Session(self._file, _native.Session(self._native, checked_seed(seed)))

    def reset(self) -> None:
        """Give every mutable buffer its first contents again, and go back to the seed if any."""
        self._native.reset()

    def cancel(self) -> None:
        """Make the calls that other threads are in raise `CancelledError`. Later calls run."""
        self._native.cancel()

    def close(self) -> None:
        """Free its buffers, once the calls that are running have ended."""
        self._handles.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> str | tuple[Any, ...]:
        raise TypeError("a session cannot be pickled; pickle its program, or use session.copy()")

    def __repr__(self) -> str:
        return f"<pterun.Session of {'; '.join(map(repr, self._file.methods))}>"

    def _track(self, handle: _Handle) -> None:
        self._handles.add(handle)
        self._file.handles.add(handle)


def checked_seed(seed: object) -> int | None:
    if seed is None:
        return None
    if not isinstance(seed, numbers.Integral) or not 0 <= int(seed) < 2**64:
        raise InputError(f"the seed is {seed!r}, but must be an int from 0 to 2**64 - 1")
    return int(seed)
