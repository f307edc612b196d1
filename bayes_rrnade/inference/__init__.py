"""How belief is updated, for any model: forgetting policies, and streaming variational inference."""
