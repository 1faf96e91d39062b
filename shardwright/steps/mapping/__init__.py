"""The steps that call a user's function, and the way in which its code reaches the workers."""
