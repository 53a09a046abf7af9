"""What programs call the settings that bear on memory. A name is in lower case, with underscores and no dashes."""

# The batch of one GPU in one step. A global batch is left out, since lowering it changes the result and not the memory.
TRAINING_BATCH = (
    "per_device_train_batch_size", "per_gpu_train_batch_size", "train_micro_batch_size_per_gpu",
    "ppo_micro_batch_size_per_gpu", "micro_batch_size_per_gpu", "micro_batch_size", "micro_train_batch_size",
    "device_batch_size", "batch_size_per_gpu", "batch_size_per_card", "batch_gpu",
    "samples_per_gpu", "ims_per_batch", "train_batch_size",
)  # fmt: skip
EVALUATION_BATCH = (
    "per_device_eval_batch_size", "per_gpu_eval_batch_size", "eval_batch_size", "val_batch_size", "valid_batch_size",
    "test_batch_size",
)  # fmt: skip
ANY_BATCH = ("batch_size", "batchsize", "batch", "bs", "bsz")
ACCUMULATION = (
    "gradient_accumulation_steps", "accumulate_grad_batches", "grad_accum_steps", "grad_accum", "accum_iter",
    "accumulation_steps", "gradient_accumulation", "update_freq",
)  # fmt: skip
ACCUMULATION_BESIDE = {"per_device_train_batch_size": "gradient_accumulation_steps"}  # 1 unless it is given
GPU_COUNTS = ("nproc_per_node", "num_gpus", "num_processes", "tensor_parallel_size", "tp_size", "tp")
LOADER_WORKERS = ("num_workers", "dataloader_num_workers", "workers", "n_workers", "nworkers", "workers_per_gpu")

# By a cure's topic: the settings, and the frames, that show a job to be saving memory in that way already.
SAVINGS_IN_COMMAND = {
    "precision": ("bf16", "fp16", "amp", "use_amp", "half", "mixed_precision=bf16", "mixed_precision=fp16",
                  "precision=16", "precision=bf16", "precision=16-mixed", "precision=bf16-mixed"),
    "checkpointing": ("gradient_checkpointing", "activation_checkpointing", "enable_gradient_checkpointing"),
    "optimizer": ("use_8bit_adam", "optim=adafactor", "optim=adamw_bnb_8bit", "optim=adamw_8bit",
                  "optim=paged_adamw_8bit"),
    "quantise": ("load_in_4bit", "quantization", "-q", "quantization_bit=4"),
}  # fmt: skip
SAVINGS_IN_FRAMES = {
    "precision": ("/amp/autocast_mode.py", "/amp/grad_scaler.py"),
    "checkpointing": ("/torch/utils/checkpoint.py",),
    "optimizer": ("/bitsandbytes/optim/",),
    "quantise": (":matmul_4bit", ":dequantize_4bit"),
    "no_grad": ("/torch/utils/_contextlib.py:decorate_context", "/autograd/grad_mode.py:decorate"),
}

# ROCm's names for what CUDA's variables do (ROCm's docs: GPU isolation, and debugging with HIP).
ON_ROCM = {
    "CUDA_VISIBLE_DEVICES": "HIP_VISIBLE_DEVICES",
    "CUDA_LAUNCH_BLOCKING": "HIP_LAUNCH_BLOCKING",
    "PYTORCH_CUDA_ALLOC_CONF": "PYTORCH_HIP_ALLOC_CONF",
}
