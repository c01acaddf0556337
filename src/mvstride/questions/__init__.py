"""Questions about scenes at three levels, with their groups, reasoning chains, grading and audit."""
