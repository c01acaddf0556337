# Co-training: spatial questions together with depth, new views and first-person views.
stage: sft
model: Qwen/Qwen3-VL-8B-Instruct
data: data/geoug.yaml
output_dir: runs/geoug/cotrain
mode: never  # it learns to locate things and to draft; the gate comes with the traces

# From GeoUG's released supervised stage
adam_beta2: 0.95
warmup_ratio: 0.1
lr_scheduler_type: cosine
generation:
  weight: 1.0
  prediction: velocity
  shift: 1
  sampling_shift: 3

  # Ours: their generator is BAGEL's, and already trained
  vae: stabilityai/sd-vae-ft-mse
  size: 384
  channels: [128, 256, 384]
  sampling_steps: 8
  learning_rate: 2.0e-4
  warmup_steps: 200  # a new head's gradient is noise, so it stays out of the backbone at first

# Ours
learning_rate: 1.0e-5
global_batch_size: 256
group_size: 8
num_train_epochs: 1
freeze: [vision]
max_image_tokens: 768
row_tokens: 4096
