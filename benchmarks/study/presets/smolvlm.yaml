# Chains that derive from landmarks against summary chains, on a pretrained model.
pipeline: benchmarks/study/presets/pipelines/smolvlm.yaml
seeds: 1

variants:
  smolvlm_derived:
    trains: [cold_start]
  smolvlm_summary:
    trains: [cold_start]
    changes: {inputs: {stage2: {changes: {chains: {reasoning: [summary]}}}}}
