"""Reading what a reasoning chain states, and the geometry against which it is checked."""
