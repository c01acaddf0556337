"""The question types of Levels I, II and III."""
