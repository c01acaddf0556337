# RL that learns when measuring pays.
stage: grpo
model: runs/geoug/traces/final
data: data/generated/geoug/stage3.jsonl
output_dir: runs/geoug/rl

# GeoUG's settings
gate: {cost: 0.1, forced: 4, depth: own}
rewards: [rewards/correctness.py]  # no format reward
num_generations: 16
temperature: 1.0
importance_sampling_level: sequence  # with a gate, each segment has its own ratio
epsilon: 0.2
epsilon_high: 0.28
beta: 0
lora: {r: 32, lora_alpha: 64}
learning_rate: 5.0e-5
freeze: [vision, projector]
deepspeed: zero2

# Ours. They take 800 steps of one question; eight keep eight GPUs busy.
global_batch_size: 8
max_steps: 400
max_completion_length: 512
group_size: 1
row_tokens: 6144
