#!/bin/bash
# Submits the three stages, each to start when the one before has succeeded, exactly as their recipes say.
#
#   scripts/chain.sh [RECIPE_FOLDER] [--key value ...]
#
# The folder, by default recipes, holds stage1.yaml to stage3.yaml. An override goes to each stage that has its key.
# `mvstride run --slurm` adds evaluation, skipped stages and the report.
exec "${PYTHON:-python}" -m mvstride chain "$@"
