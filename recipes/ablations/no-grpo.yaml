# Without Stage 3. Both other stages are those of the full run, so this trains nothing new.
base: recipes/pipeline.yaml
skip: [grpo]
