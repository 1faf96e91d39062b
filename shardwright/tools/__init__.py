"""The commands that need no pipeline: inspect, verify, diff, report and sample."""
