"""From a row of any file and dialect to a `Record`."""
