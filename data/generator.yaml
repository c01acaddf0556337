# Settings for `mvstride generate --settings data/generator.yaml`. Every value here is the default.
# docs/questions.md lists the question types.

seed: 0

# Python files that add question types of your own: see docs/tutorials/5-your-own-question-type.md.
question_types: []

# Type names and levels (level1, level2, level3) to write, or null for all.
types: null

# Questions drawn in each scene, by level or type, such as {level3: 200, camera_tilt: 1}. A level's types
# share its count. Where no count applies, each type gets 3 (Levels I and II) or 8 (Level III).
per_scene: {}

# Records in all four files together, by level or type, sub-questions included. Spread evenly over the scenes.
total: {}

# The share of Level III questions whose sub-questions are written as records too, on top of `per_scene`.
sub_questions: 1.0

# A multiple-choice question shows one of these numbers of options, or all it has if that is fewer.
option_counts: [4, 4, 4, 4, 3, 2]

# The share of Level III questions that say "the sofa", without "in image 2", where only one is shown.
bare_names: 0.5

# How reasoning chains are written. docs/chains.md shows each style.
chains:
  reasoning: [landmarks, walls]  # each chain takes one; also: compact, motion, summary
  wordings: null                 # use only the first N ways to word a step
  check_options: null            # end by going through the options; null: in every style but summary
  max_length: 4000               # a question whose reasoning takes more characters is dropped

# Use only the first N wordings of each question, or null for all.
wordings: null

# How directions are named, where a type has a choice: ego (front-left), compass (northwest), or signed axes.
styles: [ego, compass, y_up, z_up]

# Ordered pairs of views, and sets of 3 to 6, used in each scene. With fewer, more records share their images.
view_pairs: 90
view_sets: 24

# `test` is a share of all scenes. The stages divide the rest in proportion.
splits:
  test: 0.1
  stage1: 0.6
  stage2: 0.2
  stage3: 0.2

filters:
  # An object can be named in a view if:
  min_visible: 0.5        # this share of its part inside the frame is not hidden
  max_truncation: 0.4     # at most this share lies outside the frame
  min_box_side: 0.04      # its box spans this share of the image's width and height
  min_area: 0.003         # it covers this share of the image; four times as much if only half of it shows
  max_center_error: 0.25  # its centre is known to within this many metres
  ignore_categories: []
  # An object counts as in view if this share of it shows, at half the sizes above. A category is counted
  # only where every instance does, and at least 40% of each shows.
  min_countable: 0.2
  # An object's size is asked if this share of it shows, and at most 5% lies outside the frame.
  min_measurable: 0.75
  small_objects: false    # true also locates and counts things that are hard to recognise
  # A count over several images may add up two kinds from one of these lists.
  counted_together: [[door, window], [chair, stool], [sofa, armchair], [floor lamp, table lamp], [bowl, plate]]

  # A view is used if it is tilted and rolled by at most these degrees.
  max_tilt: 60
  max_roll: 20
  # Two views make a pair if they differ by one of these (metres, degrees),
  min_baseline: 0.2
  min_turn: 5
  # by no more than these,
  max_baseline: 6
  max_turn: 150
  # and each shows this share of the other's pixels, and this many objects that both can name,
  min_overlap: 0.08
  min_shared_objects: 1   # at least 2 where the scene has more of their kind
  # or else this share of the other's pixels. With null, a pair always needs the objects.
  good_overlap: 0.3

  sector_margin: 6        # degrees between a direction and the border of its 45-degree sector
  min_separation: 0.5     # metres between two points whose direction is asked

balance:
  # How strongly a shortcut may predict a question's answer. Lower is stricter, and yields fewer questions.
  text: 0.5               # from the words
  view: 10                # from one image
  candidates: 16          # drawn for each Level III question wanted; more is slower and fills more counts
