"""What watches the predictions: anomalies, records, changes, and columns gone missing or stuck."""
