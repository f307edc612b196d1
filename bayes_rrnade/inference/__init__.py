"""How belief is updated: forgetting policies, streaming SVI and the two engines."""
