"""RRNADE's forward pass, backward pass and weight update. `models` is their specification."""
