"""What a Python stack is doing, by its frames. A library's frame is matched as `file:function`; the first row wins.

The names were checked against torch 2.13, transformers 5, Lightning 2.6 and JAX 0.10. The others are unverified.
"""

from typing import Literal

Activity = Literal[
    "starting", "input", "saving", "compiling", "logging", "sync", "python", "sleeping", "blocked", "serving",
    "collective", "backward", "model", "unexplained",
]  # fmt: skip
Rows = tuple[tuple[Activity, str], ...]

COLLECTIVES = (
    r"distributed/(?:distributed_c10d|rendezvous|_functional_collectives)\.py|horovod/.*mpi_ops|multihost_utils"
)
BACKWARD = r"torch/(?:_tensor|autograd/__init__)\.py:(?:backward|grad)$|torch/autograd/graph\.py:_engine_run"
TORCH_COMPILER = r"torch/_dynamo/convert_frame\.py|torch/_inductor/(?:compile_fx|async_compile)\.py"
TORCH_LOADER = r"torch/utils/data/"
IN_PLACE_OF_WORKERS = r"torch/utils/data/_utils/fetch\.py"
STARTS_WORKERS = r"torch/utils/data/dataloader\.py:(?:_get_iterator|_shutdown_workers)$"
TRAINER = r"transformers/trainer\.py"
TRAINING_LOOPS = TRAINER + r"|/loops/fit_loop\.py|/keras/.*:fit$"
NAMED_IN_CURES = {
    "Trainer": TRAINER,
    "Lightning": r"lightning/(?:pytorch/)?loops/",
    "DataLoader": TORCH_LOADER,
    "torch.compile": TORCH_COMPILER,
    "JAX": r"/jax/_src/",
}
NATIVE_CALLS_IN_CURES = r"\bgc\.collect(?=\()"  # which have no frame, and show only in the text of the user's line
KEEPS_RANKS_IN_STEP = r"torch/nn/parallel/distributed\.py|torch/distributed/|/deepspeed/|/horovod/"

# All that runs beneath one of these is that activity, the user's code included. The outermost counts.
ENCLOSING: Rows = (
    ("starting", r"^<frozen importlib|torch/nn/init\.py|flax/linen/module\.py:init|/tuner/|/datasets/builder\.py"),
    ("starting", r":(?:from_pretrained|load_state_dict|load_checkpoint|_lazy_init|init_process_group|_jit_compile)$"),
    ("starting", r":(?:\w*download\w*|_call_setup_hook|prepare_data|capture_model|profile_run|_dummy_run)$"),
    ("starting", r"/datasets/(?:arrow_dataset|dataset_dict)\.py:(?:map|filter)$|torch/nn/modules/module\.py:_apply$"),
    ("input", TORCH_LOADER + r"|/(?:datasets|webdataset|torchdata|grain|dali|streaming)/.*:__(?:iter|next|getitem)__$"),
    ("input", r"accelerate/data_loader\.py|/loops/fetchers\.py|:get_batch_samples$|tensorflow/python/data/"),
    ("saving", r":(?:_?save_checkpoint|save_pretrained|save_model|save_state|save_weights|save_file)$"),
    ("saving", r"torch/serialization\.py:save$|torch/distributed/checkpoint/state_dict_saver|/orbax/.*:save$"),
    ("compiling", TORCH_COMPILER + r"|triton/(?:compiler/|runtime/autotuner\.py:_bench)|:autotune_to_one_config$"),
    ("compiling", r"jax/_src/(?:compiler\.py|.*:(?:_trace_for_jit|trace_to_jaxpr(?:_dynamic)?|lower_\w+|compile)$)"),
    ("compiling", r"tensorflow/python/framework/func_graph\.py|numba/core/dispatcher\.py:_compile"),
)  # fmt: skip
EVALUATING = (
    TRAINER + r":(?:_?evaluate|evaluation_loop)$|/loops/evaluation_loop\.py|keras/.*:evaluate$|/engine/validator\.py"
)
# These count only beneath the innermost line of the user's, since such libraries also call the user's code.
CALLED: Rows = (
    ("collective", COLLECTIVES + r"|/mpi4py/"),
    ("backward", BACKWARD),
    ("python", r"torch/fx/traceback\.py:format_stack$"),  # anomaly detection, for every operation
    ("logging", r"/(?:wandb|tensorboardX?|comet_ml|neptune|aim|matplotlib|seaborn|plotly|loguru|rich|loggers)/"),
    ("logging", r"/mlflow/tracking/|/logging/__init__\.py|torchvision/utils\.py|PIL/Image\.py:save$"),
    ("logging", r"tqdm/std\.py:(?:set_\w+|refresh|display|write)$"),
    ("saving", r"numpy/lib/\w*npyio\w*\.py:save|joblib/numpy_pickle\.py:dump$|flax/serialization\.py"),
    ("input", r"/(?:PIL|h5py|zarr|pyarrow|imageio|skimage|albumentations|librosa)/|torchvision/(?:io|transforms)/"),
    ("input", r"numpy/lib/\w*npyio|pandas/io/|torch/serialization\.py:load$|tokenization_utils|/soundfile\.py"),
    ("sync", r"torch/_tensor\.py:__(?:format|array|repr)__$|/cuda/\w+\.py:(?:synchronize|empty_cache)$"),
    ("sync", r"jax/_src/(?:array\.py:(?:_value|__\w{3,6}__)|api\.py:(?:block_until_ready|device_get))$"),
)  # fmt: skip
# The innermost frame alone.
WAITING: Rows = (
    ("serving", r"/(?:socketserver|socket|ssl|code|cmd)\.py|/asyncio/|/(?:zmq|uvloop|prompt_toolkit|_pyrepl|grpc)/"),
    ("blocked", r"/(?:threading|queue|subprocess)\.py|/(?:multiprocessing|concurrent/futures)/"),
)
JOINS = r"/threading\.py:(?:join|_shutdown)$"
POLLS = r"/selectors\.py"  # on behalf of its caller
FRAMEWORKS = (
    r"/(?:torch|jax|flax|optax|equinox|keras|tensorflow|paddle|cupy|triton|onnxruntime|vllm|diffusers|transformers)/"
    r"|/(?:accelerate|(?:pytorch_)?lightning|deepspeed)/|/torchinductor_"
)
CALLS_A_MODEL = r"torch/(?:nn|optim|_dynamo)/|/(?:jax|flax|keras)/"
COMPUTES_ON_THE_CPU = (
    r"/(?:numpy|scipy|sklearn|pandas|json|nltk|networkx|pycocotools)/|/(?:copy|random|gzip|zipfile)\.py"
)

# The text of the user's line, where that is the innermost frame and so in a native call.
OWN_LINES: Rows = (
    ("serving", r"(?<![\w.])input\(|\bstdin\b|\.(?:accept|recv\w*|serve\w*|pause)\(|\bselect\.select\("),
    ("sleeping", r"\bsleep\("),
    ("collective", r"\b(?:comm|hvd|MPI)\b\S*\.\w+\(|\b(?:work|handle|req\w*)\.wait\("),
    ("blocked", r"\.acquire\(|\b(?:flock|lockf)\(|^with \S*lock\w*:"),
    ("saving", r"\bpickle\.dump|\bfsync\("),
    ("sync", r"\.(?:item|tolist|cpu|numpy|synchronize|block_until_ready|nonzero)\(|(?<![\w.])(?:float|int|bool)\("),
    ("sync", r"\.cuda\(|\.to\(\W*(?:\w+\.)?(?:device|cuda)"),
    ("input", r"\bimread\(|\bimdecode\(|\bpickle\.load|\.read\(|^for .* in .*(?:loader|batches|dataset)"),
    ("model", r"\b(?:torch|jnp|jax|lax|cp|tf|F|nn)\.|\w @ \w"),
    ("python", r"\b(?:np|numpy|cv2|json|re|gc|math|random|hashlib|zlib|pickle)\.\w"),
)
# The names of the user's functions, as words between underscores.
OWN_NAMES: Rows = (
    ("saving", r"save\w{0,12}(?:checkpoint|ckpt|model|state)|(?:write_)?(?:checkpoint|ckpt)$"),
    ("logging", r"log|logging|plot|visuali[sz]e|report"),
    ("input", r"batch(?:es)?|loader|load|read|fetch|collate|augment|decode|getitem|next|iter|data"),
)
OWN_TRAINING = r"train\w*|fit"  # as in train_and_evaluate
OWN_STEP = OWN_TRAINING + r"|step|forward|run|main|loop|update|predict|infer\w*|serve\w*"  # as in run_batch
OWN_OF_A_STEP = OWN_STEP + r"|batch(?:es)?|sample|example|item|inputs"  # as in load_batch
OWN_EVALUATION = r"eval|evaluate|evaluation|val|valid|validate|validation|test|sanity"
OWN_EVALUATION_LOOP = (
    r"^for .* in .*(?<![a-z])(?:val|valid|validation|eval|test)_?(?:\w*loader|data|set|d[ls]|batches|iter)"
)
OWN_START = (
    r"prepare|pre_?(?:process|load|compute|cache)\w*|set_?up|build|init\w*|warm_?up|download|cache|tokeni[sz]e\w*|load"
)
