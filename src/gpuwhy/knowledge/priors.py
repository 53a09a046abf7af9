"""The causes that fit each symptom, the commonest first. `cause*4` is four times as likely as its place says."""

from gpuwhy.model.symptoms import Symptom

_MEMORY = "memory.exhausted*3 memory.taken memory.sibling memory.preallocated"
_NO_ROOM = "memory.taken memory.sibling memory.preallocated memory.exhausted"
_NO_GPU = (
    "device.hidden stack.driver_broken stack.cpu_build stack.driver_old stack.lib_missing stack.lib_mismatch "
    "hardware.fault"
)
_RARELY = "stack.known_bug stack.driver_old stack.lib_missing memory.preallocated memory.sibling hardware.fault"

# A key is a symptom, or a symptom with the framework, library or phase that changes the order. "late" is after the
# job had been working.
_TABLE: dict[str, str] = {
    "gpu_oom": _MEMORY,
    "gpu_oom/absurd": "stack.extension code.shape memory.exhausted stack.known_bug",
    "gpu_oom/startup": _NO_ROOM,
    "gpu_oom/handle": "memory.preallocated memory.taken memory.exhausted memory.sibling",
    "share_not_free": "memory.taken memory.budget memory.sibling",
    "cache_too_small": "memory.budget memory.taken",
    "handle_failed": f"memory.taken memory.exhausted stack.lib_mismatch code.index stack.arch {_RARELY}",
    "handle_failed/cudnn": f"memory.taken memory.exhausted stack.arch stack.lib_mismatch code.index {_RARELY}",
    "handle_failed/cublas": f"memory.exhausted code.index memory.taken stack.lib_mismatch stack.arch {_RARELY}",
    "handle_failed/tensorflow": (
        f"memory.preallocated memory.taken stack.lib_mismatch memory.sibling stack.arch {_RARELY}"
    ),
    "handle_failed/jax": f"memory.preallocated stack.lib_mismatch memory.taken memory.sibling stack.arch {_RARELY}",
    "library_failed": (
        f"memory.exhausted stack.lib_mismatch stack.arch memory.taken code.illegal_access code.index {_RARELY}"
    ),
    "library_failed/late": (
        f"memory.exhausted code.illegal_access code.index hardware.fault memory.taken code.size_limit {_RARELY}"
    ),
    "library_failed/cudnn": (
        "memory.exhausted stack.arch memory.taken code.illegal_access stack.lib_mismatch code.index "
        f"device.placement {_RARELY}"
    ),
    "library_failed/cublas": (
        "stack.arch code.index stack.lib_mismatch memory.exhausted device.placement code.illegal_access "
        f"memory.taken {_RARELY}"
    ),
    "library_failed/cufft": f"stack.known_bug memory.exhausted stack.lib_mismatch memory.taken stack.arch {_RARELY}",
    "library_failed/tensorflow": (
        f"memory.preallocated memory.taken stack.arch stack.lib_mismatch memory.exhausted {_RARELY}"
    ),
    "no_algorithm": f"memory.exhausted stack.lib_mismatch memory.taken memory.sibling stack.arch code.shape {_RARELY}",
    "bad_parameter": "code.shape stack.lib_mismatch code.size_limit device.placement stack.arch stack.known_bug",
    # PyTorch checks a product's shapes before it calls cuBLAS.
    "bad_parameter/cublas": "stack.lib_mismatch code.shape code.size_limit stack.arch stack.known_bug",
    "not_supported": (
        "code.size_limit code.shape memory.exhausted device.unsupported stack.arch stack.lib_mismatch stack.known_bug"
    ),
    "not_supported/cudnn": (
        "code.size_limit code.shape stack.lib_mismatch memory.exhausted stack.known_bug device.unsupported stack.arch"
    ),
    "not_supported/cublas": (
        "device.unsupported code.shape stack.lib_mismatch code.size_limit stack.arch stack.known_bug"
    ),
    "invalid_value": "code.size_limit stack.arch code.shape stack.known_bug code.illegal_access host.limit",
    "invalid_value/startup": "stack.arch stack.known_bug stack.lib_mismatch",
    "bad_handle": "device.placement code.fork stack.arch stack.lib_mismatch",
    "not_supported/cuda": "device.unsupported stack.driver_old stack.driver_broken device.exclusive",
    "wrong_generation": "device.unsupported stack.arch",
    "launch_failed": "code.illegal_access hardware.fault hardware.watchdog code.index stack.known_bug stack.arch",
    "illegal_instruction": "code.illegal_access hardware.fault stack.arch stack.known_bug",
    "unknown_error": "stack.driver_broken hardware.fault code.illegal_access hardware.watchdog device.hidden",
    "oom_kill": "host.memory",
    "host_oom": "host.memory",
    "shm_full": "host.shm",
    "bus_error": "host.shm host.disk host.memory",
    "disk_full": "host.disk*20 host.shm",
    "storage_error": "host.disk",
    "time_limit": "host.time_limit",
    "cancelled": "host.killed host.time_limit",
    "node_lost": "host.killed",
    "hangup": "host.killed",
    "port_in_use": "dist.rendezvous",
    "driver_incomplete": "stack.driver_broken stack.lib_missing device.hidden",
    "sigkill": "host.memory host.killed host.time_limit",
    "worker_died": "host.memory host.shm not_gpu code.fork",
    "bad_handle/tensorflow": "stack.arch stack.driver_old stack.lib_mismatch code.fork",
    "sigterm": "host.killed host.time_limit host.memory",
    "resource_limit": "host.limit",
    "pinned_memory": "host.limit host.memory",
    "no_kernel_image": "stack.arch stack.extension",
    "arch_unsupported": "stack.arch",
    "invalid_image": "stack.arch stack.driver_old stack.toolchain stack.lib_mismatch stack.cache stack.known_bug",
    "invalid_image/triton": "stack.driver_old*2 stack.arch stack.toolchain stack.cache",
    "driver_too_old": "stack.driver_old",
    "driver_insufficient": "stack.driver_old device.hidden stack.driver_broken",
    "driver_mismatch": "stack.driver_broken stack.driver_old",
    "driver_not_loaded": "stack.driver_broken device.hidden",
    "driver_not_found": "device.hidden stack.driver_broken stack.lib_missing",
    "fabric_not_ready": "stack.driver_broken",
    "version_mismatch": "stack.lib_mismatch",
    "library_symbol": "stack.lib_mismatch",
    "library_not_found": "stack.lib_missing stack.lib_mismatch stack.extension",
    "part_not_loaded": "stack.lib_mismatch stack.lib_missing",
    "tool_not_found": "stack.lib_missing stack.toolchain",
    "cpu_build": "stack.cpu_build",
    "no_gpu_backend": _NO_GPU + " memory.taken",
    "extension_mismatch": "stack.extension",
    "extension_missing": "stack.extension stack.lib_missing stack.toolchain stack.cpu_build",
    "compile_failed": "stack.toolchain stack.lib_missing stack.cache host.memory",
    "compiler_too_old": "stack.toolchain stack.arch stack.lib_mismatch",
    "cache_corrupt": "stack.cache stack.toolchain",
    "kernel_bug": "stack.known_bug code.size_limit code.shape memory.exhausted",
    "no_device": _NO_GPU,
    "not_exposed": "device.hidden stack.driver_broken",
    "bad_ordinal": "device.ordinal device.hidden",
    "device_busy": "device.exclusive memory.taken stack.driver_broken hardware.fault",
    "mode_refused": "device.exclusive",
    "feature_missing": "device.unsupported",
    "feature_missing/flashinfer": "device.unsupported stack.toolchain",
    "duplicate_gpu": "device.duplicate",
    "mixed_devices": "device.placement",
    "index_assert": "code.index",
    "numeric_assert": "code.numeric",
    "device_assert": "code.index code.numeric code.shape",
    "index_error": "code.index not_gpu",
    "not_finite": "code.numeric not_gpu",
    "illegal_address": (
        "code.illegal_access device.placement code.index stack.known_bug code.size_limit hardware.fault stack.arch"
    ),
    "bad_access_seen": "code.illegal_access",
    "shape_mismatch": "code.shape",
    "launch_too_large": "code.size_limit code.shape stack.arch",
    "size_limit": "code.size_limit",
    "forked": "code.fork",
    "init_error": "code.fork stack.driver_broken device.hidden stack.driver_old",
    "capture": "code.capture",
    "ddp_rule": "code.ddp",
    "rendezvous_failed": "dist.rendezvous dist.network",
    "connect_failed": "dist.network dist.rendezvous host.killed",
    "network_failed": "dist.network hardware.fault",
    "p2p_failed": "dist.p2p",
    "nvls_failed": "dist.p2p stack.driver_broken",
    "collective_mismatch": "dist.desync",
    "collective_timeout": "dist.desync dist.network dist.p2p hardware.fault host.killed code.stuck",
    "stalled": "dist.desync dist.network dist.p2p code.stuck dist.rendezvous",
    "peer_lost": "host.killed dist.desync dist.network host.memory",
    "peer_lost/horovod": "dist.desync host.killed host.memory dist.network",
    "nccl_aborted": "dist.desync dist.network host.killed hardware.fault",
    "nccl_system": "dist.network host.shm dist.p2p host.limit",
    "nccl_cuda": "dist.p2p memory.exhausted hardware.fault stack.driver_old stack.arch device.duplicate memory.taken",
    "nccl_usage": "device.duplicate dist.network stack.lib_mismatch dist.desync",
    "nccl_internal": "dist.network device.duplicate dist.p2p stack.lib_mismatch host.shm",
    "hardware_error": "hardware.fault",
    "gpu_lost": "hardware.fault stack.driver_broken",
    "launch_timeout": "hardware.watchdog",
    "ordinary_error": "not_gpu",
    "unclear_error": "not_gpu",
    "float_trap": "stack.known_bug",
    # By where it crashed (diagnosis/crash_site.py). An install is "sound" if the job worked on it, or it has no CUDA.
    "crash/own": "code.crash",
    "crash/sent": "host.killed",
    "crash/shared_memory": "host.shm",
    "crash/mapped_file": "host.disk",
    "crash/bus_error": "host.shm host.disk host.memory code.crash",
    "crash/import": "stack.extension stack.lib_mismatch code.crash stack.known_bug",
    "crash/vendor": "stack.lib_mismatch code.crash stack.known_bug stack.driver_broken",
    "crash/loader": "code.crash host.shm stack.known_bug",  # a data loader's worker runs nothing on the GPU
    "crash/own_line": "code.crash stack.lib_mismatch stack.extension stack.known_bug",
    "crash/package_line": "stack.lib_mismatch stack.extension code.crash stack.lib_missing stack.known_bug",
    **dict.fromkeys(
        ("crash/package", "crash/interpreter", "crash/vendor/sound", "crash/package_line/sound"),
        "code.crash stack.known_bug stack.extension",
    ),
    **dict.fromkeys(
        ("crash/torch", "crash/tensorflow", "crash/jax", "crash/paddle"),
        "stack.lib_mismatch stack.extension stack.lib_missing stack.known_bug",
    ),
}


def priors(symptom: Symptom, *qualifiers: str | None) -> dict[str, float]:
    """The first has 1, and the others less. Empty for a symptom that says nothing of its cause."""
    keys = [*(f"{symptom}/{qualifier}" for qualifier in qualifiers), symptom]
    found: dict[str, float] = {}
    for place, entry in enumerate(next((_TABLE[key] for key in keys if key in _TABLE), "").split(), 1):
        cause, _, times = entry.partition("*")
        found.setdefault(cause, int(times or 1) / place)
    most = max(found.values(), default=1)
    return {cause: prior / most for cause, prior in found.items()}
