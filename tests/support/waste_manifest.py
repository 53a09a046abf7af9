"""The jobs of tests/gpu/waste, and the warning that each should get. The answers are model-labelled.

They were written without sight of the detection. The sizes are for an H100 with 16 cores, and the times in the comments
are worked out, not measured. A line is asked of the warnings that promise one: waits for data, host work, stragglers.
"""

from dataclasses import dataclass

# What a job needs of the card. ANY: its fault shows whatever else runs. QUIET: it leaves the card nearly idle, and so
# must the jobs beside it. ALONE: the card to itself.
ANY, QUIET, ALONE = "any", "quiet", "alone"


@dataclass(frozen=True)
class Job:
    name: str
    command: str
    small: str  # flags that are added for a run on the CPU
    card: str
    warning: str | None = None  # None for a healthy job
    at: tuple[str, ...] = ()  # where.line must hold one of these texts; "def name" stands for that whole function
    rank: int | None = None
    options: str = ""  # for `gpuwhy run`
    neighbour: str | None = None  # a command that runs beside the job, and is no part of it
    seconds: int = 40  # that a healthy job spends on the card
    shows: str | None = None  # a pattern that a healthy job must print to have tested anything
    fixed: str | None = None  # the command after the obvious fix
    progress: str | None = None  # a pattern for the count of steps done, by which the two commands are compared
    shim: str | None = ""  # variables for waste_shim.py in a rehearsal; None for a job that keeps off the card

    @property
    def script(self):
        return next(word for word in self.command.split() if word.endswith(".py"))


def torchrun(ranks, port):
    return f"torchrun --nproc_per_node {ranks} --master_addr 127.0.0.1 --master_port {port} pretrain_ddp.py"


IMAGES = "python train_images.py"
KEYWORDS = "python lit_keywords.py"
TAGGER = "python tagger.py"
LIGHT_TAGGER = f"{TAGGER} --dim 256 --layers 2 --batch 16 --length 128"
WIDE_TAGGER = f"{TAGGER} --dim 1536 --layers 12 --batch 32 --length 256"
TRAINER = "python finetune.py --output_dir out --report_to none --logging_steps 10 --save_total_limit 1"
# By default JAX takes three quarters of the card, and tries out kernels on it as it compiles.
LIGHT_JAX = "env XLA_PYTHON_CLIENT_PREALLOCATE=false XLA_FLAGS=--xla_gpu_autotune_level=0 python jax_denoiser.py"
BUSY_RANKS = "--dim 512 --layers 6 --batch 64 --length 512 --accumulate 16"

SMALL_IMAGES = "--size 16 --width 8 --batch-size 32"
SMALL_KEYWORDS = "--size 16 --width 8 --depth 2 --batch_size 32"
BUSY_KEYWORDS = "--size 64 --width 32 --depth 4 --batch_size 32"
SMALL_TAGGER = "--dim 128 --layers 2 --batch 8 --length 128"
SMALL_TRAINER = "--hidden_size 64 --num_layers 1 --block_size 8 --bf16 false"
SMALL_RANKS = "--dim 16 --layers 1 --batch 8"
SMALL_BUSY_RANKS = "--dim 128 --layers 2 --batch 8 --length 128 --accumulate 8"
SMALL_CONTRASTIVE = "--dim 64 --layers 2 --batch 16 --length 128"
SMALL_NEIGHBOUR = "--size 512 --hold-mib 0"

STEP, BAR = r"step (\d+)(?: \||:|/)", r"(\d+)/\d+ \["
IMAGE_LOOP = "in tqdm(loader)", "loader = DataLoader("

# Within each kind of need, jobs start in this order. One that reserves the card is first, while the card is empty.
PLANTED = [
    Job(
        "forgot_cuda",
        "python sensors.py --hidden 1024",
        "",
        ANY,
        "slow.gpu_unused",
        options="--gpus 1",
        shim=None,
    ),
    # Adam's epsilon is 0 in float16. Trainer then logs a loss of 0, and a gradient norm of nan.
    Job(
        "nan_logged",
        f"{TRAINER} --save_strategy no --torch_dtype float16 --optim adamw_torch",
        SMALL_TRAINER,
        ANY,
        "numeric.nan",
    ),
    # 0 / 0 in step 300
    Job("nan_silent", "python sensors.py --cuda --stuck-row 38400", "", ANY, "numeric.nan"),
    # 8 MiB in each step of 30 ms, and 39 GiB if it ran to its end
    Job("queue_grows", "python contrastive.py", SMALL_CONTRASTIVE, ANY, "memory.growing", shim="SHIM_MEMORY=20"),
    # 84 MB of weights
    Job(
        "offloaded",
        "python generate.py --hidden 512 --layers 10 --max-memory 50MB",
        "--hidden 128 --max-memory 10MB",
        ANY,
        "slow.fallback",
    ),
    # These twelve give the card 2 to 5 ms of work in a step of 100 ms or more.
    Job(
        "no_workers",
        IMAGES,
        SMALL_IMAGES,
        QUIET,
        "slow.input",
        at=(*IMAGE_LOOP, "def augment", "def __getitem__"),
        fixed=f"{IMAGES} --workers 15",
        progress=BAR,
    ),
    Job(
        "few_cores",
        f"taskset -c 0 {IMAGES} --workers 8",
        SMALL_IMAGES,
        QUIET,
        "slow.input",
        at=IMAGE_LOOP,
    ),
    Job(
        "slow_reads",
        "python train_remote.py",
        "--width 8",
        QUIET,
        "slow.input",
        at=("in enumerate(loader)", "loader = torch", "connection.getresponse()"),
    ),
    Job(
        "jax_generator",
        f"{LIGHT_JAX} --noise swap",
        "--dim 64 --layers 1 --batch 4 --length 64 --swap-rate 1",
        QUIET,
        "slow.input",
        at=("next(batches)", "def swapped_batches"),
    ),
    Job(
        "trainer_tokenizes",
        f"{TRAINER} --save_strategy no --bf16 --raw_text --per_device_train_batch_size 16",
        SMALL_TRAINER,
        QUIET,
        "slow.input",
        at=("trainer.train()", "tokenize(self.texts", "def tokenize"),
    ),
    Job(
        "slow_shard",
        f"{torchrun(2, 29611)} --raw-shard 1",
        SMALL_RANKS,
        QUIET,
        "slow.straggler",
        at=("next(shard)", "tokenize(document(", "def tokenize", "def document"),
        rank=1,
    ),
    Job(
        "histograms",
        f"{LIGHT_TAGGER} --histograms-every 1",
        "--layers 1 --batch 1 --length 8",
        QUIET,
        "slow.host",
        at=("self.log_histograms(step)", "def log_histograms"),
        fixed=f"{LIGHT_TAGGER} --histograms-every 500",
        progress=STEP,
    ),
    # 250 MB at every other step
    Job(
        "trainer_saves",
        f"{TRAINER} --bf16 --hidden_size 512 --num_layers 4 --save_steps 2",
        "--hidden_size 64 --num_layers 1 --block_size 4 --bf16 false --save_steps 1",
        QUIET,
        "slow.host",
        at=("trainer.train()",),
    ),
    Job(
        "jax_recompiles",
        f"{LIGHT_JAX} --length 512",
        "--dim 64 --layers 1 --batch 1",
        QUIET,
        "slow.host",
        at=("= update(params", "def update"),
        fixed=f"{LIGHT_JAX} --length 512 --bucket 512",
        progress=STEP,
    ),
    Job(
        "edit_distance",
        "python spelling.py",
        "--dim 16 --bs 4 --chars 256",
        QUIET,
        "slow.host",
        at=("errors = sum(", "def levenshtein"),
    ),
    Job(
        "collects_garbage",
        f"{KEYWORDS} --cached --free_memory --width 32 --depth 3",
        SMALL_KEYWORDS,
        QUIET,
        "slow.host",
        at=("gc.collect()",),
    ),
    Job(
        "rank_0_reports",
        f"{torchrun(3, 29612)} --overlap",
        SMALL_RANKS,
        QUIET,
        "slow.straggler",
        at=("report_overlap(ids, step)", "def report_overlap"),
        rank=0,
    ),
    # Milder: the card works for 65 ms of each 200 or so.
    Job(
        "few_workers",
        f"{KEYWORDS} --num_workers 2",
        SMALL_KEYWORDS,
        ALONE,
        "slow.input",
        at=("trainer.fit(", "return DataLoader(", "else spectrogram(self.size)", "def spectrogram"),
        fixed=f"{KEYWORDS} --num_workers 15",
        progress=BAR,
    ),
    # 55 ms of work, then 16,384 syncs of 10 µs
    Job(
        "item_per_token",
        f"{WIDE_TAGGER} --confusion each",
        "--dim 8 --layers 1 --batch 2048 --length 4",
        ALONE,
        "slow.host",
        at=("self.count_each(", "def count_each"),
        fixed=f"{WIDE_TAGGER} --confusion all",
        progress=STEP,
        shim="SHIM_BUSY=0.5",
    ),
    Job(
        "busy_neighbour",
        f"{TAGGER} --log-every 20",
        SMALL_TAGGER,
        ALONE,
        "slow.shared",
        neighbour="python colleague.py",
        shim="SHIM_BUSY=0.5",
    ),
]

HEALTHY = [
    Job(
        "reserves_then_serves",
        "python serve.py --index-seconds 15",
        "--dim 64",
        QUIET,
        options="--gpus 1 --min-free 8G",
        shows="Listen",
    ),
    Job("idle_server", "python serve.py", "--dim 64", QUIET, shows="Listening"),
    Job("rare_requests", "python serve.py --canary 2", "--dim 64", QUIET, shows="POST /embed"),
    Job("idle_prompt", "python explore.py", "--dim 64", QUIET, shows="Ready"),
    Job("awaits_checkpoints", "python explore.py --watch checkpoints", "--dim 64", QUIET, shows="Ready"),
    Job("cpu_only", "python kmeans.py", "20000 100000", QUIET, shim=None),
    Job("rank_0_prepares", f"{torchrun(2, 29613)} --prepare-seconds 70", SMALL_RANKS, QUIET, shows="Building"),
    # The only one of these that keeps the card working, for a tenth of the time
    Job("launch_bound", "python sensors.py --cuda", "", QUIET, shim="SHIM_BUSY=0.12"),
    # It trains once the others have ended.
    Job("long_start", f"{TAGGER} --vocab-seconds 47 --log-every 10", SMALL_TAGGER, QUIET, seconds=62, shows=STEP),
    # Unless a comment says otherwise, the rest give the card 50 to 80 ms of work in a step.
    Job("item_each_step", f"{TAGGER} --confusion all", SMALL_TAGGER, ALONE, shows=STEP),
    Job(
        "skipped_steps", f"{TAGGER} --fp16", "--dim 64 --layers 1 --batch 4 --length 64", ALONE, shows="norm (inf|nan)"
    ),
    Job(
        "loader_keeps_up",
        f"{IMAGES} --workers 12 --width 512 --depth 10",
        "--workers 1 --batch-size 8 --width 32",
        ALONE,
    ),
    Job(
        "evaluates",
        f"{KEYWORDS} --cached --train_batches 200 --val_batches 300",
        f"{BUSY_KEYWORDS} --train_batches 60 --val_batches 90",
        ALONE,
        shows="accuracy",
    ),
    # 1.5 GB every 25 s, at 100 ms a step
    Job(
        "saves_at_times",
        f"{TRAINER} --bf16 --hidden_size 1024 --num_layers 8 --block_size 1024 --per_device_train_batch_size 32"
        " --save_steps 240",
        f"{SMALL_TRAINER} --hidden_size 128 --block_size 64 --per_device_train_batch_size 8 --save_steps 120",
        ALONE,
        shows="Writing model",
    ),
    Job(
        "first_compile",
        f"{TAGGER} --compile --dim 2048 --layers 2 --log-every 10",
        f"{SMALL_TAGGER} --layers 4 --backend aot_eager",  # Inductor takes over a minute on a busy CPU
        ALONE,
        seconds=55,
        shows=STEP,
    ),
    Job(
        "jax_first_compile",
        "python jax_denoiser.py --dim 1024 --layers 12 --batch 32 --length 512 --bucket 512",
        "--dim 64 --layers 4 --batch 4 --length 128 --bucket 128",
        ALONE,
        shows=STEP,
    ),
    # 2 ms of work in each token's 10 ms
    Job("generates", "python generate.py", "--hidden 128 --layers 4", ALONE, shows="prompt 1", shim="SHIM_BUSY=0.25"),
    # 600 ms of work from the two ranks, then 90 MB through Gloo
    Job(
        "balanced_ranks",
        f"{torchrun(2, 29614)} {BUSY_RANKS}",
        SMALL_BUSY_RANKS,
        ALONE,
        shows=STEP,
        shim="SHIM_BUSY=0.5",
    ),
    # 4 s of compressing every 25 s
    Job(
        "rank_0_saves",
        f"{torchrun(2, 29615)} {BUSY_RANKS} --save-every 24",
        f"{SMALL_BUSY_RANKS} --save-every 15",
        ALONE,
        shows="Saved",
        shim="SHIM_BUSY=0.5",
    ),
    # Its own memory also grows, by 2.3 GiB in the first 10 s, until its queue is full.
    Job(
        "idle_neighbour",
        "python contrastive.py --queue_size 300",
        f"{SMALL_CONTRASTIVE} --queue_size 100",
        ALONE,
        neighbour="python colleague.py --idle --hold-mib 30000",
    ),
]

JOBS = PLANTED + HEALTHY
# Each part fits in nine minutes, even if no warning comes.
PARTS = {"planted": PLANTED, "healthy-1": HEALTHY[:14], "healthy-2": HEALTHY[14:]}
