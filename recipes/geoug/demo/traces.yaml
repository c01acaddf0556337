# The cold start on traces, at demo size.
extends: cotrain.yaml
stage: cold_start
model: runs/geoug-demo/by-hand/cotrain/final
output_dir: runs/geoug-demo/by-hand/traces
mode: adaptive
system_prompt: ""
max_steps: 900
generation: {learning_rate: 7.0e-4}
