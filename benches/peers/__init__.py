"""The tools that people would otherwise use. Each peer takes a job, and returns a function that does it."""
