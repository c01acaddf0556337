"""What a step optimises: the supervised loss, and GRPO."""
