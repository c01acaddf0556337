# Stage 1 without Level III. Records that have no level, such as the open-source ones, stay.
base: recipes/pipeline.yaml
skip: [cold_start, grpo]
stages:
  sft:
    select:
      exclude: {level: 3}
