"""Stage 3: GRPO.

accelerate launch train/grpo.py recipes/stage3.yaml [--key value ...]
"""

from mvstride.training.launch import main

if __name__ == "__main__":
    main("grpo")
