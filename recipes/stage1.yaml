# Stage 1: supervised fine-tuning on Levels I-III, mixed with open-source data.
# Paths count from the working directory. docs/recipes.md describes every key.
stage: sft
model: Qwen/Qwen3-VL-8B-Instruct
data: data/stage1.yaml
output_dir: runs/stage1
system_prompt: ""

# The paper's settings
learning_rate: 1.0e-5
warmup_ratio: 0.1
global_batch_size: 256
num_train_epochs: 1
freeze: [vision]

# Ours: the paper does not give these
max_image_tokens: 768
lr_scheduler_type: cosine
group_size: auto
precision: auto  # bf16 on a GPU, fp32 on a CPU
deepspeed: zero2
row_tokens: 6144
