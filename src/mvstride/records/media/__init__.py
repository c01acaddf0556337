"""Reading images, videos and depth maps."""
