"""From scenes to generation records and cue-balanced comparison questions."""
