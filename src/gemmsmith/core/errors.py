"""Errors that are shown to the user as a message, without a traceback."""

from __future__ import annotations

from pathlib import Path

FORMAT = "gemmsmith: %(message)s"


class GemmsmithError(Exception):
    """A failure that is not the input's fault."""

    exit_status = 1


class InputError(GemmsmithError, ValueError):
    """Bad input, reported as `file:place: cause. remedy`."""

    exit_status = 2

    def __init__(self, cause: str, remedy: str = "", file: Path | str | None = None, place: int | str | None = None):
        super().__init__(cause, remedy, file, place)
        self.cause, self.remedy, self.file, self.place = cause, remedy, file, place

    def at(self, file: Path | str | None, place: int | str | None = None) -> InputError:
        """The same error, with the file and place filled in where the raiser did not know them."""
        return type(self)(self.cause, self.remedy, self.file or file, place if self.place is None else self.place)

    def __str__(self) -> str:
        where = ":".join(str(part) for part in (self.file, self.place) if part is not None)
        text = f"{self.cause}. {self.remedy}" if self.remedy else self.cause
        return f"{where}: {text}" if where else text


class UnsupportedError(InputError):
    """Valid input that asks for a feature that gemmsmith cannot compute. The cause names the feature."""


class ToolchainError(GemmsmithError):
    """A compiler or library is missing or too old."""


class CompileError(GemmsmithError):
    """One kernel did not compile, or needs more than the device has. It costs that kernel, not the run."""


class CompilerLost(CompileError):
    """The compiler was killed, crashed or ran out of memory. That says nothing of the kernel, so it is never kept."""


class DeviceError(GemmsmithError):
    """A driver call or a launch failed."""


class NoDeviceError(DeviceError):
    """The driver or the device is absent."""


def exit_status(error: GemmsmithError | OSError) -> int:
    """For an error outside the workflow's jobs, where a path that leads nowhere is the user's."""
    if isinstance(error, GemmsmithError):
        return error.exit_status
    return 2 if isinstance(error, FileNotFoundError | IsADirectoryError | NotADirectoryError) else 1
