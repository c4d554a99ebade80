"""What pterun raises."""


class Error(RuntimeError):
    """The base of every error that pterun raises."""


class FileError(Error):
    """A file is missing or cannot be read."""


class FormatError(Error):
    """The bytes are not a whole, valid program."""


class UnsupportedError(Error):
    """The program is valid, but needs an operator, backend or dtype that is not here."""


class InputError(Error):
    """The caller's arguments do not fit."""


class NotFoundError(InputError, KeyError, IndexError):
    """There is no such method, input or output. executorch.runtime raises these built-in ones."""

    __str__ = InputError.__str__


class ExecutionError(Error):
    """An operator refused the values that reached it."""


class LimitError(Error):
    """A limit was passed, or memory ran out."""


class StateError(Error):
    """Mutable buffers are in use or half updated, or the program or the session is closed."""


class CancelledError(Error):
    """`cancel()` stopped the call."""


# The codes of pterun/c_api.h.
BY_CODE: dict[int, type[Error]] = {
    1: FileError,
    2: FormatError,
    3: UnsupportedError,
    4: InputError,
    5: ExecutionError,
    6: LimitError,
    7: StateError,
    8: CancelledError,
}


class CpuFallbackWarning(UserWarning):
    """A device has no kernel for some of a method's calls."""
