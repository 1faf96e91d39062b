"""A build that is killed near its end, and run again."""
