"""`gpuwhy run`: launch a job on GPUs that are free, record it, and explain a failure."""

import argparse
import sys
from collections.abc import Callable
from typing import TypeVar

from gpuwhy.model.errors import UserError
from gpuwhy.model.units import parse_duration, parse_size

Value = TypeVar("Value")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gpuwhy run [options] -- COMMAND [ARGUMENT ...]"
    add = parser.add_argument
    add("--gpus", type=_option(_count), metavar="N", help="reserve N GPUs that nobody is using; 0 shows the job none")
    add(
        "--min-free",
        type=_option(_room),
        metavar="SIZE",
        help="accept a shared GPU with this much room, as in 20G",
    )
    add("--wait", action="store_true", help="queue for the GPUs, first come first served")
    add("--wait-limit", type=_option(parse_duration), metavar="TIME", help="queue for at most this long, as in 30m")
    add("--dump", action="store_true", help="keep a light core dump of a faulting kernel, which names it")
    add(
        "--no-hook",
        action="store_true",
        help="load nothing into the job; the report then cannot name a variable or module",
    )
    add("--record", metavar="DIR", help="write the record into a new subfolder of DIR, where it is never pruned")
    add(
        "--stall",
        type=_option(_stall_limit),
        metavar="TIME",
        help="name the rank and line of a hang, once no task has printed or moved for this long, as in 10m",
    )
    add("--on-stall", choices=("report", "kill"), help="kill also ends a job that has stalled (default: report)")
    add("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="the job")


def main(options: argparse.Namespace) -> int:
    words = options.command[1:] if options.command[:1] == ["--"] else options.command
    if sys.platform != "linux":
        raise UserError("run needs Linux (WSL will do); here, save the job's output and give it to `gpuwhy explain`")
    if not words:
        raise UserError("give the command to run, as in `gpuwhy run -- python train.py`")
    queues = options.wait or options.wait_limit is not None
    if (queues or options.min_free is not None) and not options.gpus:
        raise UserError("--min-free, --wait and --wait-limit need --gpus N, with N of 1 or more")
    if options.on_stall and not options.stall:
        raise UserError("--on-stall needs --stall TIME, as in --stall 10m")

    from gpuwhy.launch.process.closed_streams import plug_closed_streams

    plug_closed_streams()
    from gpuwhy.host.nvml import Nvml

    nvml = Nvml()  # it starts while the rest is imported
    from gpuwhy.launch import console
    from gpuwhy.launch.job_variables import given_variables
    from gpuwhy.launch.plan import Plan
    from gpuwhy.launch.process.job_process import exit_as
    from gpuwhy.launch.session import launch

    plan = Plan(
        words,
        given_variables(),
        gpus=options.gpus,
        min_free_bytes=options.min_free,
        wait_seconds=options.wait_limit if options.wait_limit is not None else float("inf") if options.wait else 0,
        dump=options.dump,
        record_parent=options.record,
        hook=not options.no_hook,
    )
    if options.stall:
        from gpuwhy.cluster.stall import StallWatch

        watch = StallWatch(options.stall, kill=options.on_stall == "kill", shared=options.record is not None)
        plan = plan._replace(observers=[watch])
    try:
        exit_as(launch(plan, nvml))
    except UserError as refusal:
        console.say(str(refusal))
        exit_as(125)


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise ValueError(f"{text!r} is not a number of GPUs; to name certain ones, set CUDA_VISIBLE_DEVICES")
    return int(text)


def _room(text: str) -> int:
    size = parse_size(text)
    if not text.strip()[-1].isalpha():
        number = float(text.replace(",", ""))
        if not number:
            return 0  # the same in any unit
        unit = "G" if number < 1000 else "M" if number < 1e6 else "B"  # nvidia-smi counts in MiB
        raise ValueError(f"{text!r} has no unit; did you mean {text.strip()}{unit}?")
    return size


def _stall_limit(text: str) -> float:
    if (seconds := parse_duration(text)) < 1:
        raise ValueError("must be 1s or more")
    return seconds


def _option(parse: Callable[[str], Value]) -> Callable[[str], Value]:
    def parsed(text: str) -> Value:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return parsed
