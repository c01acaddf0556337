# shellcheck shell=bash disable=SC2034
# Your cluster. `mvstride run --slurm`, chain.sh and stage.sbatch all read this file.
# Write each sbatch option as --name=value. An option replaces the one of its name in any list above it.

# Training. One task is one rank, so give a task for each GPU. The paper used 32 devices.
TRAIN_DEFAULTS=(--nodes=4 --ntasks-per-node=8 --gpus-per-node=8 --cpus-per-task=8 --mem=0 --time=24:00:00)
# Evaluation, and the filter of the RL pool.
EVAL_DEFAULTS=(--nodes=1 --ntasks-per-node=8 --gpus-per-node=8 --cpus-per-task=8 --mem=0 --time=04:00:00)
# Making inputs, checking the data, and the report.
CPU_DEFAULTS=(--nodes=1 --ntasks=1 --cpus-per-task=32 --mem=64G --time=08:00:00)

ALL_JOBS=() # such as --account=vision --partition=gpu --time=04:00:00

# Changes for one kind of job.
TRAIN_JOBS=()
EVAL_JOBS=()
CPU_JOBS=()

# Changes for a single stage.
SFT_JOB=()
COLD_START_JOB=()
GRPO_JOB=()

# Runs at the start of each job, on its first node. The ranks get what it exports. `mvstride fetch` runs it too,
# so that it downloads to where the jobs will look.
set_up() {
  # module load cuda
  # export HF_HOME=/shared/huggingface MVSTRIDE_CACHE=/shared/mvstride-cache
  # export HF_HUB_OFFLINE=1 WANDB_MODE=offline   where the nodes have no internet; see docs/clusters.md
  # export NCCL_SOCKET_IFNAME=ib0
  # export MASTER_ADDR=$(hostname -i)   where the nodes cannot resolve each other's names
  # PYTHON=/shared/venv/bin/python      by default, the one that ran `mvstride run`, or else `python`
  :
}
