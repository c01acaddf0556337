# Stage 2 with LoRA, for one 80 GB GPU. The paper has no LoRA run: its rate is ours, ten times full tuning's.
# It continues the adapter of the stage before.
extends: ../stage2.yaml
model: runs/lora/stage1/final
output_dir: runs/lora/stage2
lora: {r: 32, lora_alpha: 32}
group_size: auto
learning_rate: 1.0e-5
