"""Records to tokens, tokens to prefix forests, forests to the rows of one step."""
