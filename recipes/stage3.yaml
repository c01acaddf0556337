# Stage 3: the original GRPO, with the plain KL estimator, on Level III questions.
# The image budget is the one that the starting model was trained with.
stage: grpo
model: runs/stage2/final
data: data/stage3.yaml
output_dir: runs/stage3

# The paper's settings
learning_rate: 1.0e-6
warmup_ratio: 0.01
global_batch_size: 64  # prompts
num_generations: 8
max_completion_length: 3072
num_train_epochs: 1
freeze: [vision]
loss_type: grpo
rewards: [rewards/correctness.py, rewards/format.py]

# Ours: the paper does not give these
system_prompt: >-  # keep it the same in stage2.yaml
  Reason about the views inside <think> </think> tags.
  Then give the option's letter and text inside <answer> </answer> tags.
beta: 0.04
temperature: 1.0
reward_weights: []  # empty gives each reward a weight of 1
lr_scheduler_type: cosine
group_size: 1  # a prompt's rollouts already share its images
precision: auto  # bf16 on a GPU, fp32 on a CPU
deepspeed: zero2
row_tokens: 8192  # six views and the longest reply
