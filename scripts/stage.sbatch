#!/bin/bash
# Runs Python with the given arguments on every task of the job, each as one rank. Before the time limit, or
# on pre-emption, the ranks save and the job returns to the queue, to resume from there.
#
#   scripts/submit.sh --nodes=4 --ntasks-per-node=8 --gpus-per-node=8 --cpus-per-task=8 --time=24:00:00 \
#     scripts/stage.sbatch train/sft.py recipes/stage1.yaml [--key value ...]
#
# Submit it from the folder that holds scripts/. The signal must leave time for one step and one checkpoint.
#
#SBATCH --signal=B:USR1@900
#SBATCH --requeue
#SBATCH --open-mode=append
set -eo pipefail

: "${SLURM_JOB_ID:?submit this script with sbatch}" "${1:?usage: sbatch stage.sbatch train/sft.py RECIPE}"
out_of_time=
trap 'out_of_time=1' USR1

# A step gets all of its job's memory and cores anyway, and these may be left from the submitter's own job.
unset "${!SLURM_MEM_PER_@}" "${!SLURM_CPU_BIND@}"

# shellcheck source=scripts/cluster.sh
source "${CLUSTER:-scripts/cluster.sh}"
if declare -F set_up >/dev/null; then set_up; fi

: "${MASTER_ADDR:=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)}"
: "${MASTER_PORT:=$((20000 + SLURM_JOB_ID % 10000))}" "${OMP_NUM_THREADS:=${SLURM_CPUS_PER_TASK:-1}}"
export MASTER_ADDR MASTER_PORT OMP_NUM_THREADS PYTHONUNBUFFERED=1
tasks=${SLURM_NTASKS:-$((SLURM_JOB_NUM_NODES * ${SLURM_NTASKS_PER_NODE:-${SLURM_GPUS_ON_NODE:-1}}))}

# With --gpus-per-task, Slurm would hide the node's other GPUs from each rank, and so from NCCL.
unbound=(${SLURM_GPUS_PER_TASK:+--gpu-bind=none})

# No launcher stands between srun and the ranks: torchrun would kill them 30 s after a signal, while they save.
# shellcheck disable=SC2016
as_rank='export RANK=$SLURM_PROCID LOCAL_RANK=$SLURM_LOCALID WORLD_SIZE=$SLURM_NTASKS; exec "$@"'
srun --ntasks="$tasks" --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" --kill-on-bad-exit=1 --wait=0 \
  "${unbound[@]}" bash -c "$as_rank" rank "${PYTHON:-python}" "$@" &
ranks=$!

# A signal ends `wait` early, and srun passes it on to the ranks.
while kill -0 "$ranks" 2>/dev/null; do
  if [[ $out_of_time ]]; then kill -USR1 "$ranks" || true; fi
  wait "$ranks" || true
done
status=0
wait "$ranks" || status=$?
((status)) || exit 0

# Pre-emption signals the ranks alone. A job that was cancelled is no longer RUNNING, and must stay cancelled.
read -r state preempted < <(squeue --noheader --job="$SLURM_JOB_ID" --Format=State,PreemptTime)
if [[ ($state == RUNNING || $state == SIGNALING) && ($out_of_time || $preempted == [0-9]*) ]]; then
  if ((${SLURM_RESTART_COUNT:-0} < ${MAX_REQUEUES:-100})); then
    echo "Stopped before the end; job $SLURM_JOB_ID returns to the queue."
    scontrol requeue "$SLURM_JOB_ID"
  else
    echo "Stopped before the end, but already requeued $SLURM_RESTART_COUNT times: giving up." >&2
  fi
fi
exit "$status"
