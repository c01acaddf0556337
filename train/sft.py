"""Stage 1: supervised fine-tuning.

accelerate launch train/sft.py recipes/stage1.yaml [--key value ...]
"""

from mvstride.training.launch import main

if __name__ == "__main__":
    main("sft")
