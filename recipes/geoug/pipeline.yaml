# GeoUG: co-training, traces from the model's own drafts, a cold start on them, RL on the gate, and the report.
#
#   mvstride run recipes/geoug/pipeline.yaml [--slurm] [--inputs.scenes FOLDER]
output_dir: runs/geoug

stages:
  sft:
    recipe: recipes/geoug/cotrain.yaml
  cold_start:
    recipe: recipes/geoug/traces.yaml
  grpo:
    recipe: recipes/geoug/rl.yaml
    data: ${geoug}/stage3.jsonl

traces:
  data: ${geoug}/stage2.jsonl
  depth: stored

evaluate:
  benchmarks:
    - 3dcuebench
    - da2k
    - records=${geoug}/test.jsonl
  circular: true
  depth: own
  controls: [never, always, readout]

inputs:
  # A folder of your own scenes can stand here. They need depth maps and masks.
  scenes: {make: rooms, count: 20000, figure: true, small_moves: 4}
  geoug: {make: geoug, scenes: "${scenes}", out: data/generated/geoug}  # where data/geoug*.yaml look
