# What a tiny model can learn in minutes: one short wording, and short replies.
short: true
view: {per_scene: 0}
ego: {per_scene: 0}
questions: {reply_boxes: false, farther: false}
