# Without Stage 2: GRPO begins from the Stage 1 model.
base: recipes/pipeline.yaml
skip: [cold_start]
