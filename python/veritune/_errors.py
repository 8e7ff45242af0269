class Error(Exception):
    """The base of Veritune's errors. Raised itself, it means a bug in Veritune."""


class InputError(Error):
    """The caller's mistake: a bad file, name, shape, dtype or argument."""


class UnsupportedError(Error):
    """A valid model that needs something Veritune does not have yet."""


class CheckError(Error):
    """Compiled code gave a wrong result, and nothing could, or was allowed to, replace it."""


class DeviceError(Error):
    """The device, or the agent that drives it, failed."""


class CancelledError(Error):
    """A run ended early, since its options had `terminate` set."""


class ExportError(Error):
    """A framework's exporter failed, or made a graph that does not compute what the model does."""
