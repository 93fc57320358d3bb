"""The components of a network: CPT kinds, logical sentences and evidence."""
