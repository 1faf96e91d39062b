"""What is settled before any row is read: the options, the chunks, and what is reused."""
