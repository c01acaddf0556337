# Few types, in one wording each: what a tiny model can learn in minutes.
question_types: recipes/demo/questions.py
types: [camera_tilt, turn_side, tilt_side, swing, swing_new_words]
per_scene: {camera_tilt: 12, turn_side: 42, tilt_side: 8, swing: 18, swing_new_words: 11}
sub_questions: 0
wordings: 1
option_counts: [4]
chains: {reasoning: [compact]}
filters: {max_turn: 46, min_overlap: 0.3}
balance: {candidates: 2, view: 1000}
splits: {test: 0.07, stage1: 0.66, stage2: 0.28, stage3: 0.06}
