"""The health states that the `state` payload reports."""

from enum import StrEnum


class InputHealth(StrEnum):
    """In ascending order of severity."""

    OK = "ok"
    CLIPPING = "clipping"
    UNDECODABLE = "undecodable"
    OVERLOADED = "overloaded"
    SILENT = "silent"
    BUSY = "busy"
    MISSING = "missing"

    @property
    def severity(self) -> int:
        return list(InputHealth).index(self)

    @property
    def is_judged(self) -> bool:
        return self in (InputHealth.OK, InputHealth.CLIPPING)

    @property
    def microphone_value(self) -> "InputHealth":
        """The nearest value that the `microphone` field allows."""
        return {InputHealth.UNDECODABLE: InputHealth.SILENT, InputHealth.OVERLOADED: InputHealth.BUSY}.get(self, self)

    @property
    def advice(self) -> str | None:
        """For faults in the signal. A source logs the cause of the other states itself."""
        remedy = {InputHealth.SILENT: "unmute it", InputHealth.CLIPPING: "turn its gain down"}.get(self)
        return remedy and f"the input is {self}: {remedy}, for a sound card with `alsamixer`"


class OutputHealth(StrEnum):
    OK = "ok"
    BLOCKED = "blocked"
    FAILING = "failing"


BLOCKED_AFTER_S = 5.0
