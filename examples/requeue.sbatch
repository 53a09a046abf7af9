#!/bin/bash
# Runs a job under gpuwhy, and restarts it only when that can help:
#
#     sbatch --nodes=2 --ntasks-per-node=8 --gpus-per-node=8 requeue.sbatch python train.py
#
#SBATCH --requeue
#SBATCH --open-mode=append

MOST_RESTARTS=${MOST_RESTARTS:-3}
restarts=${SLURM_RESTART_COUNT:-0}
records=$PWD/records/$SLURM_JOB_ID-$restarts  # on a disk that all nodes share

# A time limit, and a requeue, send this script SIGTERM. It then has Slurm's KillWait (usually 30 s) to finish.
trap : TERM

srun --kill-on-bad-exit gpuwhy run --record "$records" --stall 10m --on-stall kill -- "$@" && exit
status=$?

# A job that somebody cancelled stays cancelled.
case $(squeue --noheader --jobs="$SLURM_JOB_ID" --format='%T %r') in
    RUNNING* | *TimeLimit) ;;
    *) exit "$status" ;;
esac

trap '' TERM  # from here on, the commands below must outlive it too: one that died would leave the job held

gpuwhy explain "$records"
read -r action host < <(gpuwhy explain --format json "$records" | python3 -c '
import json, sys
for finding in json.load(sys.stdin)["findings"][:1]:
    if finding["confidence"] != "possible":
        print(finding["action"], finding["where"]["host"] or "")')

if [ "$restarts" -ge "$MOST_RESTARTS" ]; then
    echo "not restarting: it has been restarted $restarts times"
elif [ "$action" = retry ]; then
    echo "requeueing"
    scontrol requeue "$SLURM_JOB_ID"
elif [ "$action" = exclude_node ] && [ -n "$host" ]; then
    echo "requeueing, away from $host"
    excluded=$(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%x)
    scontrol requeuehold "$SLURM_JOB_ID"  # the nodes of a running job cannot be changed
    scontrol update JobId="$SLURM_JOB_ID" ExcNodeList="${excluded:+$excluded,}$host"
    scontrol release "$SLURM_JOB_ID"
else
    echo "not restarting: it would fail in the same way, or the cause is not known"
fi
exit "$status"
