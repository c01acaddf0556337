# All three stages on a model with the Qwen2.5-VL architecture.
base: recipes/pipeline.yaml
model: ${other_family_model}
