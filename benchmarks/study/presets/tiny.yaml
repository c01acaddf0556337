# The study of docs/study.md. Each variant runs once for each seed, and the most important come first.
pipeline: benchmarks/study/presets/pipelines/tiny.yaml
seeds: 3

variants:
  full:
    trains: [sft, cold_start, grpo]
  summary:
    starts_from: [full, sft]
    trains: [cold_start]
    changes: {inputs: {stage2: {changes: {chains: {reasoning: [summary]}}}}}
  grounding:
    starts_from: [full, cold_start]
    trains: [grpo]
    changes: {stages: {grpo: {recipe: recipes/stage3-grounding.yaml}}}
  # Stage 1 goes on, on new rooms, at the recipes' batch size. These decide a default, so no test room is asked.
  group_1: &groups
    starts_from: [full, sft]
    trains: [sft]
    split: validation
    changes: &dense
      inputs: {batch: 256, sft_steps: "${group_steps}"}
      stages: {sft: {data: "${dense}/stage1.jsonl"}}
      evaluate: {views: [all]}
  group_8: {<<: *groups, changes: {<<: *dense, all_stages: {group_size: 8}}}
  group_4: {<<: *groups, changes: {<<: *dense, all_stages: {group_size: 4}}}
  before_groups: {<<: *groups, trains: []}
  level3_alone:
    trains: [sft]
    changes: {stages: {sft: {select: {filter: {level: 3}}}}}
  pooled:
    trains: [sft]
    changes:
      stages:
        sft: {also_data_of: [cold_start, grpo], max_steps: "${pooled_steps}"}
        cold_start: {data: "${stage2}/stage2.jsonl"}  # without the replay
  summary_checked:
    starts_from: [full, sft]
    trains: [cold_start]
    changes: {inputs: {stage2: {changes: {chains: {reasoning: [summary], check_options: true}}}}}
