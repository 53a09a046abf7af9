"""Reads the loss that a PyTorch job hands to backward, without waiting for the GPU."""

KIND = "loss"  # of the file that it gives
LASTING = 32  # non-finite readings in a row, after which that file is first written
PULSE_FILE = "trains"  # empty, and touched now and then for as long as the job makes backward passes
