# Stage 1 on generated questions about real scenes alone.
# synthetic-only, real-only and synthetic-and-real have the same number of records.
base: recipes/pipeline.yaml
skip: [cold_start, grpo]
stages:
  sft:
    data: ${real}
    select:
      count: ${equal_count}
