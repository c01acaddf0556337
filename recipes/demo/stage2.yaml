# The cold start at demo size.
extends: ../stage2.yaml
model: runs/demo/by-hand/sft/final
data: runs/demo/pipeline/inputs/generated/stage2.jsonl
output_dir: runs/demo/by-hand/cold_start
precision: fp32
learning_rate: 3.0e-3
adam_beta2: 0.95
global_batch_size: 32
group_size: auto
max_steps: 600
logging_steps: 10
