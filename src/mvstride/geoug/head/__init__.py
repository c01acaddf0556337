"""The generation head: training it beside the language model, and generating with it."""
