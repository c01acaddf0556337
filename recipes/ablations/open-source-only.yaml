# Stage 1 on open-source data alone.
base: recipes/pipeline.yaml
skip: [cold_start, grpo]
stages:
  sft:
    data: ${open_source}
