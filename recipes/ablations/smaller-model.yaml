# All three stages on a smaller model of the same family.
base: recipes/pipeline.yaml
model: ${smaller_model}
