"""Every cause, by its id."""

from gpuwhy.causes import build, code, compiled, crowding, device, dist, driver, hardware, host, libraries, memory
from gpuwhy.causes.cause import Cause

CAUSES: dict[str, Cause] = {
    cause.id: cause
    for family in (crowding, memory, host, build, driver, libraries, compiled, device, code, dist, hardware)
    for cause in family.CAUSES
}
