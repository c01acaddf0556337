# Stage 2: the cold start, on Level III questions with reasoning chains.
# The image budget is the one that the starting model was trained with.
stage: cold_start
model: runs/stage1/final
data: data/stage2.yaml
output_dir: runs/stage2

# The paper's settings
learning_rate: 1.0e-6
warmup_ratio: 0.1
global_batch_size: 256
num_train_epochs: 1
freeze: [vision]

# Ours: the paper does not give these
system_prompt: >-  # keep it the same in stage3.yaml
  Reason about the views inside <think> </think> tags.
  Then give the option's letter and text inside <answer> </answer> tags.
lr_scheduler_type: cosine
group_size: auto
precision: auto  # bf16 on a GPU, fp32 on a CPU
deepspeed: zero2
row_tokens: 7168  # six views and the longest chain
