"""Formatting and input handling that the command line and the dashboard share."""
