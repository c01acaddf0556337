# The study of docs/study.md. Each variant runs once for each seed, and the most important come first.
pipeline: benchmarks/study/presets/pipelines/tiny.yaml
seeds: 3

variants:
  full:
    trains: [sft, cold_start, grpo]
  summary: &other_chains
    starts_from: [full, sft]
    trains: [cold_start]
    changes: {inputs: {stage2: {changes: {chains: {reasoning: [summary]}}}}}
  summary_checked:
    <<: *other_chains
    changes: {inputs: {stage2: {changes: {chains: {reasoning: [summary], check_options: true}}}}}
  grounding:
    starts_from: [full, cold_start]
    trains: [grpo]
    changes: {stages: {grpo: {recipe: recipes/stage3-grounding.yaml}}}
  pooled:
    trains: [sft]
    changes:
      stages:
        sft: {also_data_of: [cold_start, grpo], mode: reasoning}
        # These come after the plain turns, like the rest of Stage 1's data.
        cold_start:
          data:
            - &pooled {name: first_to_second, path: "${stage2}/stage2.jsonl", filter: {task: [move_direction, turn_direction]}, order_by: 2}
            - {<<: *pooled, name: a_few_chains, filter: {}, fraction: 0.03}
            - {<<: *pooled, name: chains, filter: {}, fraction: 0.7}
            - {<<: *pooled, name: rare_chains, filter: {task: [camera_object, total_count]}}
        grpo: {data: [{path: "${stage3}/stage3.jsonl", order_by: 2}]}
  level3_alone:
    trains: [sft, cold_start]
    changes:
      stages:
        sft: {data: "${stage1_level3}/stage1.jsonl"}
        cold_start:  # without the replay of Levels I and II
          data:
            - &chains {name: first_to_second, path: "${stage2}/stage2.jsonl", filter: {task: [move_direction, turn_direction]}, order_by: 3}
            - {<<: *chains, name: a_few_chains, filter: {}, fraction: 0.03}
            - {<<: *chains, name: chains, filter: {}, fraction: 0.7, order_by: 4}
            - {<<: *chains, name: rare_chains, filter: {task: [camera_object, total_count]}, order_by: 4}
      evaluate: {after: [cold_start]}
  # Stage 1 goes on, on new rooms, at the recipes' batch size. These decide a default, so no test room is asked.
  group_1: &groups
    starts_from: [full, sft]
    trains: [sft]
    split: validation
    changes: &dense
      inputs: {batch: 256, held_out: {changes: {per_scene: {level1: 8, level2: 20, level3: 2}}}}
      stages: {sft: {data: "${dense}/stage1.jsonl", max_steps: "${group_steps}"}}
      evaluate: {views: [all]}
  group_8: {<<: *groups, changes: {<<: *dense, all_stages: {group_size: 8}}}
  before_groups: {<<: *groups, trains: []}
  landmarks:
    <<: *other_chains
    changes: {inputs: {stage2: {changes: {chains: {reasoning: [compact]}}}}}
