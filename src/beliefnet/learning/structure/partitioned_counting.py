"""Family counting on a cluster, with the rows partitioned among the workers."""

from collections.abc import Sequence

import numpy as np

from beliefnet.learning.structure.counting import CountRequest, FamilyCounter
from beliefnet.utils.cluster import Cluster
from beliefnet.utils.typing import FloatArray


class PartitionedCounter:
    """Returns the same tables as ``counter``, by summing the counts of its partitions."""

    def __init__(self, counter: FamilyCounter, cluster: Cluster) -> None:
        self.cardinalities, self.row_count = counter.cardinalities, counter.row_count
        self.total_weight, self.intervention_masks = (
            counter.total_weight,
            counter.intervention_masks,
        )
        self._cluster = cluster
        partition_size = -(-counter.row_count // cluster.thread_count)
        self._partitions = [
            cluster.scatter(counter.select_rows(slice(start, start + partition_size)))
            for start in range(0, counter.row_count, partition_size)
        ]

    def count_families(self, requests: Sequence[CountRequest]) -> list[FloatArray]:
        results = self._cluster.map(FamilyCounter.count_families, self._partitions, requests)
        return [np.sum(tables, axis=0) for tables in zip(*results, strict=True)]
