"""The classifier: its experts, the layer that combines them, and their row loop."""
