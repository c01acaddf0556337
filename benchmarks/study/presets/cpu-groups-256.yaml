# As cpu-groups.yaml, at the recipes' batch size: as many steps and the same mix, so 5.3 times the data.
extends: cpu-groups.yaml

stages:
  sft:
    data:
      - {name: shared, path: "${dense}/stage1.jsonl"}
      - {name: unshared, path: "${single}/stage1.jsonl"}
    global_batch_size: 256

inputs:
  dense_rooms: {count: 75}
  single_rooms:
    {make: rooms, count: 1200, views: 44, seed: 6, width: 64, height: 64, field_of_view: 75, draft: true, maps: false}
  single:
    make: questions
    scenes: ${single_rooms}
    settings: benchmarks/study/presets/cpu-questions.yaml
    changes:
      types: [camera_tilt]
      per_scene: {level1: 44}
      splits: {test: 0, stage1: 1, stage2: 0, stage3: 0}
