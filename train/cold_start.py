"""Stage 2: the chain-of-thought cold start.

accelerate launch train/cold_start.py recipes/stage2.yaml [--key value ...]
"""

from mvstride.training.launch import main

if __name__ == "__main__":
    main("cold_start")
