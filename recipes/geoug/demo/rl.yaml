# RL on the gate, at demo size.
extends: ../rl.yaml
model: runs/geoug-demo/by-hand/traces/final
data: runs/geoug-demo/demo/inputs/geoug/stage3.jsonl
output_dir: runs/geoug-demo/by-hand/rl
precision: fp32
lora: null
learning_rate: 1.0e-4
global_batch_size: 16
num_generations: 6
gate: {forced: 2}
max_completion_length: 160
max_steps: 60
