"""Independent samples from weights, from a CPT and from a network's posterior."""
