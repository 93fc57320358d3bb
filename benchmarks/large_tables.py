"""The generated Parquet tables of the fitting and structure suites."""

import pyarrow.parquet as pq

LARGE_SHAPES = {"wide": (1000, 100_000), "long": (40, 10_000_000)}
"""The variable count and row count of each table."""


def write_parquet_sample(net, row_count, max_chunk_size, path):
    """Write ``row_count`` sampled rows in chunks, each seeded with its index."""
    chunk_size = min(row_count, max_chunk_size)
    with pq.ParquetWriter(path, net.sample(1).to_arrow().schema) as writer:
        for seed in range(row_count // chunk_size):
            writer.write_table(net.sample(chunk_size, seed=seed).to_arrow())
