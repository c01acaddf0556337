# Stage 3 with LoRA, for one 80 GB GPU. The paper has no LoRA run: its rate is ours, ten times full tuning's.
# It continues the adapter of the stage before.
extends: ../stage3.yaml
model: runs/lora/stage2/final
output_dir: runs/lora/stage3
lora: {r: 32, lora_alpha: 32}
learning_rate: 1.0e-5
