# Stage 1 on generated questions about both kinds of scene: a random half of the records of
# synthetic-only and real-only together, so as many as either has.
base: recipes/pipeline.yaml
skip: [cold_start, grpo]
stages:
  sft:
    data:
      - path: ${synthetic}
        count: ${equal_count}
      - path: ${real}
        count: ${equal_count}
    select:
      count: ${equal_count}
