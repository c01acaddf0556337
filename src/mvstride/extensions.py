"""The registry of extensions: the one place outside cli/ that names one."""
