"""The errors that users see."""


class LakeError(Exception):
    """A failure whose message gives the cause and the remedy, and needs no traceback."""


class NoLakeError(LakeError):
    """The lake has not been created yet."""
