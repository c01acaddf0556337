# Stage 1 without Level I. Records that have no level, such as the open-source ones, stay.
base: recipes/pipeline.yaml
skip: [cold_start, grpo]
stages:
  sft:
    select:
      exclude: {level: 1}
