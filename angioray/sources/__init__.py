"""Storage, the table reader, and lists of inputs."""
