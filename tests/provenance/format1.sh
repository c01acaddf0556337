#!/bin/bash
# Wrote format1.tar.xz, with the mvstride of commit 0f058d4 first on the PATH: bash format1.sh ARCHIVE
set -euo pipefail
archive=$(realpath "$1") folder=/tmp/format1
mkdir "$folder" && cd "$folder"
mvstride init .
rm -r recipes data scripts rewards/* .mvstride-init.json
echo 'def reward(completion_ids, **columns): return [sum(ids) % 5 for ids in completion_ids]' >rewards/varied.py
cat >sft.yaml <<END
{model: runs/pipeline/inputs/tiny, data: questions/stage1.jsonl, output_dir: stopped, precision: fp32, max_steps: 2,
 global_batch_size: 2, max_image_tokens: 4, dataloader_num_workers: 0, optim: sgd, learning_rate: 0.01}
END
echo '{extends: sft.yaml, rewards: rewards/varied.py, num_generations: 2, max_completion_length: 4}' >grpo.yaml
cat >pipeline.yaml <<'END'
model: ${tiny}
processes: 1
stages:
  sft: {recipe: sft.yaml, data: "${generated}/stage1.jsonl"}
  grpo: {recipe: grpo.yaml, data: "${generated}/stage3.jsonl"}
evaluate: {benchmarks: ["records=${generated}/test.jsonl"], after: [base, grpo], limit: 4, max_new_tokens: 3}
inputs:
  rooms: {make: rooms, count: 8, width: 96, height: 96, views: 4, draft: true, maps: false}
  generated:
    make: questions
    scenes: ${rooms}
    out: questions
    changes:
      types: [camera_tilt, turn_direction]
      per_scene: {camera_tilt: 2, turn_direction: 2}
      splits: {test: 0.25, stage1: 0.4, stage2: 0.1, stage3: 0.5}
  tiny:
    make: tiny_model
    texts: ["${generated}/stage1.jsonl"]
    vocabulary: 300
    config:
      tie_word_embeddings: true
      text_config: {hidden_size: 8, intermediate_size: 8, num_hidden_layers: 1, num_attention_heads: 1, num_key_value_heads: 1}
      vision_config: {hidden_size: 8, intermediate_size: 8, depth: 1, num_heads: 1, patch_size: 4, deepstack_visual_indexes: [0]}
END
mvstride run pipeline.yaml
mvstride eval runs/pipeline/sft/final questions/test.jsonl --limit 4 --max-new-tokens 3 --out scores
mkdir stopped && touch stopped/STOP
python train/sft.py sft.yaml || test $? = 75
rm -r runs/pipeline/report runs/store/*/checkpoint-* runs/store/locks
find . -name __pycache__ -prune -exec rm -r {} +
tar --create --xz --sort=name --owner=0 --group=0 --numeric-owner --file "$archive" .
rm -r "$folder"
