"""What happens to rows between the read and the write. Each is a `core.step.Step`."""
