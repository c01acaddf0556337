"""Reading what a reply states, whatever its notation: LaTeX, Chinese, numbers in words, and units."""
