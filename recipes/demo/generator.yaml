# Few types, in one wording each: what a tiny model can learn in minutes.
question_types: recipes/demo/questions.py
types: [camera_tilt, turn_side, tilt_side, swing, aim_change]
per_scene: {camera_tilt: 6, turn_side: 20, tilt_side: 4, swing: 10, aim_change: 6}
sub_questions: 0
wordings: 1
option_counts: [4]
chains: {reasoning: [compact]}
filters: {max_turn: 46, min_overlap: 0.3, small_objects: true}
balance: {candidates: 2, view: 1000}
splits: {test: 0.07, stage1: 0.6, stage2: 0.3, stage3: 0.1}
