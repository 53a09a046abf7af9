"""The hook: the only code of ours that runs in the job's own interpreter, from Python 3.7 on.

There it is the package `_gpuwhy`, so its modules import each other by relative names, and nothing else of gpuwhy's.
"""

import os

STARTUP_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")  # goes on the job's PYTHONPATH

# The variables that tell the hook what to do.
FOLDER = "GPUWHY_INSIDE"  # where it writes what it sees
WATCH = "GPUWHY_WATCH"  # for --stall: the folder for its answers
TRACER = "GPUWHY_TRACER"  # under Yama: the process whose children may read the job's stacks
CUDNN_OFF = "GPUWHY_CUDNN_OFF"  # a flag of torch.backends.cudnn
CHECK = "GPUWHY_CHECK"  # for prove: the values to check
RESIZE = "GPUWHY_RESIZE"  # for prove: measure the peak, and change this size
CRASH_LIBRARY = "GPUWHY_CRASH_LIBRARY"
VARIABLES = (FOLDER, WATCH, TRACER, CRASH_LIBRARY)  # those that belong to one launch

UNNAMED_LIST = "[...]"  # what a census calls the list of a comprehension
RECORD_FOLDER = os.environ.get(FOLDER, "")  # read at the start, since a job may clear its environment
