"""Teach a vision-language model multi-view spatial reasoning."""
