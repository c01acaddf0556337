# Stage 3 with a reward that the paper lacks: the quantities that a chain states must be true.
extends: stage3.yaml
output_dir: runs/stage3-grounding
rewards: [rewards/correctness.py, rewards/format.py, rewards/grounding.py]
reward_weights: [1.0, 1.0, 0.5]
