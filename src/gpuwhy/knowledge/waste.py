"""The ways in which a job that does not crash wastes its GPU. Each is a warning that has cures, as a cause has."""

NAN, GROWING, FALLBACK = "numeric.nan", "memory.growing", "slow.fallback"
WASTE = (NAN, GROWING, FALLBACK)
