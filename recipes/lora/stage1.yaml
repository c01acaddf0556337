# Stage 1 with LoRA, for one 80 GB GPU. The paper has no LoRA run: its rate is ours, ten times full tuning's.
extends: ../stage1.yaml
output_dir: runs/lora/stage1
lora: {r: 32, lora_alpha: 32}
group_size: auto
learning_rate: 1.0e-4
