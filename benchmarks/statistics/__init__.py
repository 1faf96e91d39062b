"""What the statistics of the features add to a build."""
