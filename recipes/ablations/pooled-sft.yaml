# One supervised stage on the data of all three. Stage 3's questions are answered directly.
base: recipes/pipeline.yaml
skip: [cold_start, grpo]
stages:
  sft:
    also_data_of: [cold_start, grpo]
    row_tokens: 7168  # as in the cold start, for its chains
