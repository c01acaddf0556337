#!/bin/bash
# Submits the three stages, each to start when the one before has succeeded, exactly as their recipes say.
#
#   scripts/chain.sh [RECIPE_FOLDER] [--key value ...]
#
# The folder, by default recipes, holds stage1.yaml to stage3.yaml; the overrides go to all three.
# `mvstride run --slurm` adds evaluation, skipped stages and the report.
set -eo pipefail

recipes=recipes
if [[ $1 && $1 != --* ]]; then
  recipes=$1
  shift
fi
# shellcheck source=scripts/cluster.sh
source "${CLUSTER:-scripts/cluster.sh}"

number=0 jobs=() after=() cluster=()
trap '((${#jobs[@]} == 0)) || scancel "${cluster[@]}" "${jobs[@]}"' ERR # all three, or none
for stage in sft cold_start grpo; do
  recipe=$recipes/stage$((++number)).yaml
  [[ -f $recipe ]] || { echo "$recipe does not exist" >&2 && false; }
  own="${stage^^}_JOB[@]"
  options=("${TRAIN_DEFAULTS[@]}" "${ALL_JOBS[@]}" "${TRAIN_JOBS[@]}" "${!own}" "${after[@]}" "${cluster[@]}")
  job=$(bash scripts/submit.sh --parsable --job-name="$stage" "${options[@]}" \
    scripts/stage.sbatch "train/$stage.py" "$recipe" "$@")
  jobs+=("${job%%;*}")
  if [[ $job == *\;* ]]; then cluster=(--clusters="${job#*;}"); fi # an id holds only on its own cluster
  after=(--dependency="afterok:${jobs[-1]}" --kill-on-invalid-dep=yes)
  echo "${jobs[-1]} $stage"
done
