"""The ways in which a job that does not crash wastes its GPU. Each is a warning that has cures, as a cause has."""

NAN, GROWING, FALLBACK = "numeric.nan", "memory.growing", "slow.fallback"
UNUSED, INPUT, HOST, STRAGGLER = "slow.gpu_unused", "slow.input", "slow.host", "slow.straggler"
SHARED, THROTTLED = "slow.shared", "slow.throttled"
WASTE = (NAN, GROWING, FALLBACK, UNUSED, INPUT, HOST, STRAGGLER, SHARED, THROTTLED)
