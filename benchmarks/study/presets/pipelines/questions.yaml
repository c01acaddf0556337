# Six Level III types and the quantities that they rest on, in one wording: what a tiny model has time for.
types:
  - camera_tilt
  - object_bearing
  - camera_turn
  - tilt_change
  - forward_shift
  - sideways_shift
  - turn_direction
  - camera_rotation
  - move_direction
  - camera_position
  - camera_object
  - total_count
sub_questions: 0
wordings: 1
styles: [ego]
option_counts: [4]
bare_names: 0
chains: {reasoning: [motion], wordings: 1}
filters:
  max_turn: 46
  max_baseline: 1
  min_overlap: 0.3
  # The study's figures were measured with these two, which are looser than the defaults.
  small_objects: true
  counted_together:
    - [door, window]
    - [chair, office chair, stool]
    - [sofa, armchair]
    - [floor lamp, table lamp, ceiling light]
    - [desk, dining table]
    - [plant, vase]
    - [wardrobe, dresser]
    - [cup, bowl, plate, bottle]
# Balancing against what one view gives away would refuse most of these. Held-out questions are balanced.
balance: {candidates: 2, view: 1000000}
