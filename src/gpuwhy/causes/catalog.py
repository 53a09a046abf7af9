"""Every cause, by its id."""

from gpuwhy.causes import code, compiled, device, dist, hardware, host, memory, stack
from gpuwhy.causes.cause import Cause

CAUSES: dict[str, Cause] = {
    cause.id: cause
    for family in (memory, host, stack, compiled, device, code, dist, hardware)
    for cause in family.CAUSES
}
