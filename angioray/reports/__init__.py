"""Pictures of results and of training."""
