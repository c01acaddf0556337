"""One trainer, with a supervised objective and GRPO."""
