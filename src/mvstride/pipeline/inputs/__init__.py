"""A pipeline's `inputs`: what `${name}` stands for, and making the folders that it names."""
