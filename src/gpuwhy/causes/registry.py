"""Every cause, by its id."""

from gpuwhy.causes import code, crash, device, dist, hardware, host, values
from gpuwhy.causes.memory import crowding, own_use
from gpuwhy.causes.stack import compiled, driver, framework_build, libraries
from gpuwhy.diagnosis.cause import Cause

_FAMILIES = (
    crowding, own_use, host, framework_build, driver, libraries, compiled, device, values, code, crash, dist, hardware,
)  # fmt: skip
CAUSES: dict[str, Cause] = {cause.id: cause for family in _FAMILIES for cause in family.CAUSES}
