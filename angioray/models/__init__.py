"""Networks, the model file, and the runtimes that execute it."""
