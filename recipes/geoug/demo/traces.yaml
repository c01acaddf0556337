# The cold start on traces, at demo size.
extends: cotrain.yaml
stage: cold_start
model: runs/geoug-demo/by-hand/cotrain/final
output_dir: runs/geoug-demo/by-hand/traces
mode: adaptive
system_prompt: ""
learning_rate: 2.0e-3
max_steps: 600
generation: {learning_rate: 7.0e-4}
