"""What a record's files and folders are called."""

RECORD_FILE, TIMELINE_FILE, OUTPUT_FILE, KERNEL_FILE = "record.json", "timeline.jsonl", "output.log", "kernel.log"
STACKS_FILE, NODE_FILE = "stacks.json", "node.json"
SIDE_LOGS, FLIGHT_FOLDER, INSIDE_FOLDER = "logs", "flight", "inside"
FLIGHT_BACKENDS = ("nccl", "nccl2", "nccl-lazy", "gloo")  # each dump is named BACKEND_rank_N
WATCH_PREFIX = ".watch-"
INNER_PREFIX = ".reported-inside-"
SPARE_FILE, CUT_PREFIX = ".spare", ".cut-"
MARK_PREFIXES = (WATCH_PREFIX, ".reported-", SPARE_FILE, CUT_PREFIX)  # what launches leave for gpuwhy alone
