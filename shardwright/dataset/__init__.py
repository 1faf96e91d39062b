"""A published dataset, and how a build checks, describes and publishes one."""
