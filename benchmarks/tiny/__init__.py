"""As many files as ImageNet has, but tiny ones."""
