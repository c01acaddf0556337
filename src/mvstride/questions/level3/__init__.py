"""Level III: multiple choice that no single image can answer."""
