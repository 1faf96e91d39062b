"""Pictures that are files of their own: in folders, in archives, or named by a table."""
