#!/bin/bash
# sbatch, with the same arguments, for a job that must inherit nothing of the one that it is submitted from.
# An interactive job's SLURM_MEM_PER_CPU or SLURM_CPU_BIND, for one, would make the new job's srun fail.
if [[ $SLURM_JOB_ID ]]; then
  for name in "${!SLURM_@}" "${!PMI_@}" "${!PMIX_@}" CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES GPU_DEVICE_ORDINAL; do
    case $name in
      SLURM_CONF* | SLURM_CLUSTERS | SLURM_JWT) ;; # these say how to reach Slurm
      *) unset "$name" ;;
    esac
  done
fi
exec sbatch "$@"
