"""Exceptions for input that cannot be used."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class InputError(ValueError):
    """A file, array or setting cannot be used.

    The message names the cause and the remedy. The command line and the workflow print it without
    a traceback.

    Examples
    --------
    >>> import dynacomp
    >>> try:
    ...     dynacomp.read("no_such_file.csv")
    ... except dynacomp.InputError as error:
    ...     print("no_such_file.csv" in str(error))
    True
    """


class AmbiguousInputError(InputError):
    """A valid file leaves open a choice that the sheet's `column` must make.

    Parameters
    ----------
    message : str
        The cause and the remedy.
    column : str
        The sheet column to set, or the config key for `system` and `units`.
    recordings : sequence
        The possible values of `column`, where each selects a separate recording.
    placeholder : object
        A value of `column` with which `init` can go on inspecting the file.
    proposal : object
        The likely value of `column`, which `init` writes into the sheet for the user to check.
    """

    def __init__(
        self,
        message: str,
        column: str = "",
        recordings: Sequence[object] = (),
        placeholder: object = None,
        proposal: object = None,
    ) -> None:
        super().__init__(message)
        self.column, self.recordings, self.placeholder = column, recordings, placeholder
        self.proposal = proposal


@contextmanager
def prefix_errors(source: object) -> Iterator[None]:
    """Prefix the message of any `InputError` with `source`, usually a file path."""
    try:
        yield
    except InputError as error:
        error.args = (f"{source}: {str(error).removeprefix(f'{source}: ')}",)
        raise
