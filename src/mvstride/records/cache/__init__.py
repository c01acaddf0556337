"""Checking records once, and keeping them in a table that all ranks share."""
