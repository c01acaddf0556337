# RL on the gate, at demo size.
extends: ../rl.yaml
model: runs/geoug-demo/by-hand/traces/final
data: runs/geoug-demo/demo/inputs/geoug/stage3.jsonl
output_dir: runs/geoug-demo/by-hand/rl
precision: fp32
lora: null
learning_rate: 3.0e-4
warmup_ratio: 0.05
global_batch_size: 32
num_generations: 3
# Drafts this weak gain about 0.27 by measuring, on average. At a cost of 0.1, the gate opens for every
# question before it has learned to tell them apart.
gate: {cost: 0.27, forced: 1}
max_completion_length: 160
max_steps: 180
