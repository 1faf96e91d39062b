"""BSON files, and what ``mongodump`` writes."""
