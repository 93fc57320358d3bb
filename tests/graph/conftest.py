"""Seeded random graphs and independence queries."""

import random

import pytest

import beliefnet as bn


class GraphGenerator(random.Random):
    def generate_graph(self, variable_count, density=None):
        density = density or self.choice([0.15, 0.3, 0.5])
        names = [f"V{index}" for index in range(variable_count)]
        families = [
            (name, [parent for parent in names[:index] if self.random() < density])
            for index, name in enumerate(names)
        ]
        return bn.DAG(dict(self.sample(families, variable_count)))

    def generate_query(self, graph):
        """Return disjoint sets x, y and given."""
        names = self.sample(graph.variables, len(graph.variables))
        x, y = ({names.pop() for _ in range(self.choice([1, 1, 2]))} for _ in "xy")
        return x, y, set(names[: self.randint(0, len(names))])


@pytest.fixture
def generator():
    return GraphGenerator(0)
