# Without Stage 1: the cold start begins from the starting model.
base: recipes/pipeline.yaml
skip: [sft]
