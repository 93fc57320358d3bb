"""The execution of queries and batches, within limits, by the strategy that costs least."""
