"""What the words of an error suggest, where no row knows it. Every program has its own, but they say the same things.

An error has features: the resource that it names, what it says of it, its class, and the package that raised it.
"""

from typing import NamedTuple

from gpuwhy.model.symptoms import Symptom

GPU_WORDS = (
    r"(?i)cuda|\bdnn|cu(?:dnn|blas|solver|sparse|fft|rand|tlass|df\b|ml\b|array|vid|py|init\b)|nccl|nvidia|nvml|nvrtc"
    r"|(?<![a-z])gpus?(?![a-z])|(?-i:\bhip[A-Z]|\bHIP)|rocm|miopen|tensorrt|triton|\bxla|\bptx|gloo|\bmps\b|stream_?executor"
    r"|flash.?att|(?-i:CU_[A-Z])|\bkernel (?:launch|execution)|vram|nv(?:enc|dec|cc|link|ls)|\bsm_?\d\d|vulkan|opencl"
    r"|optix|nvjpeg|nvshmem|myelin|\.cuh?:\d|launch kernel|Error Internal"
    r"|compute cap|thrust::|fatbinary|(?-i:\bcu[A-Z]\w{3}|\bvk[A-Z])|\bhsa\b|\bmetal\b|graphics (?:card|driver)"
    r"|tensor.cores?\b"
    r"|\bdevice memory|\bgfx\d|\b[rc]dna\d"
)
# Paths, tensor types and device names say where something is, not that it is at fault.
INCIDENTAL = r"""(?<!\S)(?!\S*/dev/)\S*[/\\]\S*[/\\]\S*|torch\.cuda\.\w*Tensor|cuda:\d|['"]cuda['"]|\[\w+ @ \w+\]"""
# What an exception quotes of the program's data, and the fields in which a program logs its samples.
OPERAND = r"""(?:KeyError|to float|base 10|or directory|AssertionError): ['"]"""
SAMPLE_FIELDS = ("prompt", "question", "answer", "instruction", "generated text", "generation", "completion", "title")
GPU_CLASSES = (
    r"(?i)cuda|cudnn|cublas|cuso|nccl|nvml|xla|jaxruntime|accelerator|DistBackend|Horovod|Inductor|triton|ptxas"
    r"|OutOfResources|^(?:Internal|Unknown|Aborted|Unavailable|External|Enforce\w*)Error$|Enforce"
)
GPU_PACKAGES = (
    r"torch[/\\](?:cuda|distributed[/\\]distributed_c10d|backends|_inductor|utils[/\\]cpp_extension)"
    r"|-packages[/\\](?:triton|cupy\w*|pynvml|pycuda|numba[/\\]cuda|flash_?\w+|sgl_kernel|tensorrt\w*|bitsandbytes[/\\]cu)"
)
CACHE_FOLDERS = r"\.triton[/\\]|torchinductor|torch_extensions"
FRAMEWORK_PACKAGES = (
    r"-packages[/\\](?:torch|tensorflow\w*|jax\w*|paddle|vllm|sglang|deepspeed|onnxruntime"
    r"|mxnet)[/\\](?!utils.data|serialization)"
)
# What a process raises there when the one at the other end has gone. A sender's socket is removed as it exits.
PROCESS_PIPES = r"(?<!torch.)multiprocess(?:ing)?[/\\](?:connection|reduction)\.py$"
CLOSED_PIPE_CLASSES = ("EOFError", "ConnectionResetError")
UNREACHED_SENDER_CLASSES = ("ConnectionRefusedError", "FileNotFoundError")
# Mistakes in a program or its inputs, whatever their message mentions.
ORDINARY_CLASSES = (
    r"(?:Attribute|File\w+|Indentation|Index|[A-Za-z]+ADirectory|Key|ModuleNotFound|Name|Permission|Syntax|Tab|Type"
    r"|UnboundLocal|ZeroDivision|Unicode\w+|JSONDecode|Unpickling|EOF|HTTP\w*|URL|SSL\w*|Recursion|\w*Validation"
    r"|\w*NotFound|Parser?|Argument\w*|Config\w*|Usage|Comm|Operational|UnidentifiedImage|Gated\w+)(?:Error|Exception)"
    r"|StopIteration|BadZipFile|NullPointerException"
)
ORDINARY_WORDS = (
    r"(?i)no such file|file not found"
    r"|(?:file|directory|folder|path|checkpoint|dataset)\b.{0,80}(?:exist|not found|empty)"
    r"|https?://|\bhttps?\w* error|argument|\boption\b|cannot import name|no module named|pars(?:e|ing)|syntax"
    r"|\bkeys?\b"
    r"|state_dict|token\b|log ?in|command not found|\bjson|\byaml|zip archive"
)

# The resources.
_THINGS = {
    "memory": r"memory|\bv?ram\b|\bOOM\b|alloc",
    "ram": r"(?:host|system|cpu|main|heap) (?:memory|ram|space)|\bcpu (?:\w+ )?buffer|paging file|page ?file",
    "shm": r"/dev/shm|shm.size|shared memory (?:segment|object|file|key|region)",
    "disk": r"space left|\bdisk\b|(?:storage|home|inode|system) quota",
    "cache_share": r"kv.?cache|memory.{0,30}\d+ \w* ?tokens|mem.?fraction|memory.utili[sz]ation",
    "driver": r"(?<![\w.])driver|nvml",
    "device_node": r"/dev/(?:nvidia|kfd|dri)",
    "gpu": r"(?<![a-z])(?:gpus?|cuda|nvidia|devices?|adapters?|accelerators?|platforms?)(?![a-z_])",
    "gpu_number": r"main.gpu|(?:gpu|device|cuda)[ _:]?(?:id|index|ordinal|number|#?\d)"
    r"|number of (?:\w+ )?(?:gpus|devices)|local.rank",
    "generation": r"(?:compute|cuda|gpu|device).capabilit|compute.cap|\b(?:sm|compute)_?\d\d|\bgfx\d|\b[rc]dna\d"
    r"|\b(?:ampere|hopper|volta|turing|blackwell)\b|(?:gpu|cuda|device) arch",
    "new_generation": r"(?:\b(?:sm|compute)_?|compute.cap\w*:? \(?)(?:9[.,]? ?0|1\d[.,]? ?\d)|blackwell",
    "no_gpu": r"\bno (?:[\w.-]+ ){0,3}(?:gpus?|devices?|adapters?)\b",
    "cuda_floor": r"cuda.{0,12}(?:below|older than|before) (?:version )?\d"
    r"|(?:requires|needs) cuda(?! ca).{0,20}\d\d\.\d",
    "code": r"kernels?\b|compile(?:d|.time)|built|binar(?:y|ies)|\bwheel|\bcubin",
    "feature": r"b?f(?:loat|p)(?:4|8|16)|\bint[48]\b|tf32|flash.?att|tensor.cores?|half.precision|\bhalf\b|\btma\b"
    r"|multicast",
    "library": r"\blib(?:cu|nv|nccl)\w+|cu(?:dnn|blas|fft|solver|dart)\b|nvml|nvrtc|nvcc|ptxas|toolkit|cuda install"
    r"|tensorrt\b|\bnccl\b(?! WARN|-)",
    "kernel_package": r"deep.?(?:gemm|ep)\b|flashinfer|\baiter\b|nvshmem|\bnixl\b|cutlass|\btriton\b",
    "shared_object": r"\.so(?:\.\d+)*\b|\.dll\b",
    "symbol": r"\.so: undefined symbol|DLL load failed while importing",
    "world": r"world.size|\bmpi.?size",
    "compiler": r"compil(?:er|ation)|\b(?:msvc|gcc|nvcc|ptxas|fatbinary|nvlink fatal|ninja|cl\.exe)\b|\b[gc]\+\+",
    "build": r"(?:compiled|built|build|installed|enabled) (?:\w+ )?(?:with|for|without) (?:\w+ )?(?:gpu|cuda|nvidia"
    r"|nccl)|(?:gpu|cuda) support|cpu.only",
    "version": r"version",
    "ranks": r"\branks?\b|collective|all.?(?:reduce|gather)|barrier|broadcast|nccl|gloo",
    "network": r"socket|interface|addr(?:ess )?info|infiniband|\bib(?:v_|\b)|\broce\b|\bnet/|\brdma|\bnics?\b|\bqp\b",
    "meeting": r"rendezvous|master.(?:addr|port)|world.size|tcpstore|bootstrap",
    "peers": r"\bp2p\b|peer.(?:to.peer|access)|\bnvls\b|\bmnnvl\b|peer (?:mapping|memory)",
    "capture": r"(?:graph|stream).{0,30}captur|captur.{0,30}(?:graph|stream)",
    "numbers": r"(?:loss|grad|tensor|logit|probabilit|activation|coordinate|energy).{0,60}\b(?:nans?|inf)\b"
    r"|\bnans?\b.{0,60}(?:loss|grad|logit)|(?:loss|grad|logit).{0,30}\b(?:not |non.?|(?:is|are|was|became) in)finite"
    r"|\bnon.?finite.{0,30}(?:loss|grad|logit)",
    "two_devices": r"\b(?:cuda:|gpu\()\d.{0,60}\b(?:cpu|cuda:\d)|\bcpu\b.{0,60}\b(?:cuda:|gpu\()\d|numpy and cupy"
    r"|(?:different|same) devices?|(?:must|should|expected\b.{0,40}to) be (?:on |a )(?:the |a )?(?:cuda|gpu|device)"
    r"|(?:tensor|logit|weight|input)s?\b.{0,40}must be on (?:[\w']+ ){1,4}device\b"
    r"|\bcuda (?:device|tensor).{0,40}(?:got|found|:) (?:\w+ ){0,2}cpu\b",
    "shared_gpu": r"(?:multiple|two|several) (?:processes|ranks|workers).{0,60}same (?:cuda )?(?:device|gpu)",
    "shape": r"\b(?:shapes?|dtypes?|dim(?:ension)?s?|strides?|size of tensor|tensor size)\b",
    "layout": r"must be (?:[\w-]+ ){0,2}[\w-]*contiguous|must be \d+-byte aligned",
    "launch": r"\b(?:grid|block).{0,10}(?:size|dim)|threads per|shared memory|32.bit|\bint32|\bsupports \w+ <",
    "status": r"cu(?:blas|dnn|solver|fft|sparse)\w*",
    "bad_address": r"illegal (?:address|memory)|misaligned|page fault",
    "assertion": r"(?:device.side|kernel) assert",
    "index": r"out.of.(?:bounds|range)|BoundsError",
    "watchdog": r"launch.{0,20}time.?out|watchdog timer",
    "hardware": r"\becc\b|\bxid\b|off the bus|(?:gpu|device).{0,12}\blost\b",
    "sigkill": r"(?:\bsignal:? 9|sigkill)\b(?! by OOM)",
    "fork": r"\bfork(?:ed|ing)?\b(?!/exec)",
}
# What is said of them.
_NOT = r"(?:not|n't|unable to|failed to|cannot)"
_VERBS = {
    "ran_out": rf"out.of.(?:\w+ ){{0,4}}memory|enough|\bOOM\b|(?:not enough|insufficient|exhausted|no space)"
    rf"|{_NOT} (?:\w+ )?alloc(?!ation for job)|alloc\w*\(?\)? (?:\w+ ){{0,4}}fail"
    r"|too small|quota exceeded|\bfull\b|(?:exceed|more than|larger than).{0,40}(?:avail|free|quota)",
    "missing": rf"{_NOT} (?:be |been |properly )?(?:find|found|locate|detect|see|load|open|install|avail|exist"
    rf"|present|visible)|unavailable|missing"
    r"|no such|\bno (?:[\w.-]+ ){0,3}(?:gpus?|cuda|nvidia|devices?|adapters?|platforms?)\b"
    r"|\b0 (?:\w+ )?(?:gpus|devices)",
    "not_installed": rf"{_NOT} (?:be )?(?:install|importable|found)|to be installed|please install|pip install",
    "negated": rf"{_NOT} |without|disabled|\bno \w+ support|cpu.only",
    "unsupported": r"unsupported|(?:not|n't|no longer) (?:\w+ ){0,3}(?:support|compatible|implemented)"
    r"|only (?:\w+ )?(?:support|works|avail)"
    r"|requires?\b|incompatible|\bneeds?\b|or (?:higher|newer|later|above)|>=",
    "lacking": r"unsupported|(?:not|n't|no longer) (?:\w+ ){0,2}(?:support|compatible)",
    "too_old": r"too old|or (?:newer|later|higher)|outdated|up(?:grade|date)|insufficient|minimum|at least|newer",
    "differs": r"mismatch| != |(?:not|n't) match|incompatible|inconsistent|differ|while the|mixed"
    r"|but (?:got|found|is|was|has)",
    "beyond": r"exceed|too (?:large|big|many)|out.of.(?:bounds|range)|invalid|(?:larger|greater|more) than"
    r"|only (?:\d|has|supports)|not (?:visible|avail|exist)",
    "denied": r"denied|not permitted|no permission",
    "out_of_turn": r"\b(?:during|inside|before|outside|while)\b",
    "timed_out": r"time[d ]*out",
    "failed": r"fail|error|fatal|cannot|unable|could not|not (?:allowed|permitted|supported)",
}
FEATURES = _THINGS | _VERBS


class Meaning(NamedTuple):
    symptom: Symptom
    features: str  # all of these
    weight: int  # under 3, it takes some sign of the GPU too


# The first that scores enough holds.
MEANINGS = (
    Meaning("not_exposed", "device_node denied", 5),
    Meaning("shm_full", "shm ran_out", 5),
    Meaning("disk_full", "disk ran_out", 4),
    Meaning("cache_too_small", "cache_share ran_out", 4),
    Meaning("host_oom", "ram ran_out", 4),
    Meaning("duplicate_gpu", "shared_gpu", 4),
    Meaning("sigkill", "sigkill", 3),
    Meaning("not_finite", "numbers", 3),
    Meaning("mixed_devices", "two_devices", 3),
    Meaning("compile_failed", "compiler missing", 3),
    Meaning("driver_too_old", "cuda_floor", 1),
    Meaning("capture", "capture failed", 2),
    Meaning("gpu_oom", "memory ran_out", 2),
    Meaning("host_oom", "memory ran_out", 3),
    Meaning("illegal_address", "bad_address", 2),
    Meaning("device_assert", "assertion", 2),
    Meaning("launch_timeout", "watchdog", 2),
    Meaning("gpu_lost", "hardware", 2),
    Meaning("driver_mismatch", "driver version differs", 2),
    Meaning("driver_too_old", "driver too_old", 2),
    Meaning("feature_missing", "feature unsupported", 2),
    Meaning("compiler_too_old", "generation compiler", 2),
    Meaning("arch_unsupported", "generation code negated", 2),
    Meaning("arch_unsupported", "new_generation lacking", 2),
    Meaning("wrong_generation", "generation unsupported", 2),
    Meaning("version_mismatch", "library version differs", 2),
    Meaning("cpu_build", "build negated", 2),
    Meaning("driver_not_found", "driver missing", 2),
    Meaning("library_not_found", "library missing", 2),
    Meaning("library_not_found", "kernel_package not_installed", 2),
    Meaning("bad_ordinal", "gpu_number beyond", 2),
    Meaning("no_gpu_backend", "no_gpu", 2),
    Meaning("extension_mismatch", "symbol", 2),
    Meaning("rendezvous_failed", "world differs", 3),
    Meaning("p2p_failed", "peers failed", 2),
    Meaning("capture", "capture out_of_turn", 1),
    Meaning("forked", "fork failed", 1),
    Meaning("library_not_found", "shared_object missing", 1),
    Meaning("no_gpu_backend", "gpu missing", 1),
    Meaning("version_mismatch", "version differs", 1),
    Meaning("rendezvous_failed", "meeting failed", 1),
    Meaning("collective_mismatch", "ranks differs", 1),
    Meaning("collective_timeout", "ranks timed_out", 2),
    Meaning("network_failed", "network failed", 1),
    Meaning("launch_too_large", "launch beyond", 1),
    Meaning("index_assert", "index", 1),
    Meaning("compile_failed", "compiler failed", 1),
    Meaning("wrong_generation", "generation", 1),
    Meaning("shape_mismatch", "shape differs", 1),
    Meaning("shape_mismatch", "layout", 1),
    Meaning("feature_missing", "lacking", 1),
    Meaning("library_failed", "status failed", 1),
)

# Classes whose name alone is their meaning.
CLASS_SYMPTOMS: dict[str, Symptom] = {
    "": "child_failed",
    "CancelledError": "child_failed",
    "MemoryError": "host_oom",
    "_ArrayMemoryError": "host_oom",
    "java.lang.OutOfMemoryError": "host_oom",
    "OutOfMemoryError": "gpu_oom",
    "ResourceExhaustedError": "gpu_oom",
    "DistStoreError": "rendezvous_failed",
    "DistNetworkError": "peer_lost",
    **dict.fromkeys(("RendezvousTimeoutError", "RendezvousClosedError"), "rendezvous_failed"),
    **dict.fromkeys(("RendezvousConnectionError", "RendezvousStateError"), "peer_lost"),
    **dict.fromkeys(
        (
            "ActorDiedError", "AsyncEngineDeadError", "BrokenPipeError", "BrokenProcessPool", "CalledProcessError",
            "ChildFailedError", "Empty", "EngineDeadError", "MQEngineDeadError", "ProcessExitedException",
            "ProcessRaisedException", "RayActorError", "RayTaskError", "SystemExit", "TerminatedWorkerError",
            "WorkerCrashedError",
        ),
        "child_failed",
    ),
}  # fmt: skip
