from itertools import combinations

import numpy as np
import pytest
from helpers import create_random_network

import beliefnet as bn
from beliefnet.visualization import layered_layout
from beliefnet.visualization.layout import compute_layout
from beliefnet.visualization.style import (
    estimate_text_width,
    format_short_probability,
    truncate_text,
)

WIDTH = 168


def assert_no_overlap(centers, heights):
    cards = zip(centers, heights, strict=True)
    for ((x1, y1), height1), ((x2, y2), height2) in combinations(cards, 2):
        assert abs(x1 - x2) >= WIDTH or abs(y1 - y2) >= (height1 + height2) / 2


def generate_layout_input(seed):
    rng = np.random.default_rng(seed)
    variable_count = int(rng.choice([1, 4, 12, 60]))
    graph = create_random_network(
        rng, variable_count, max_parents=int(rng.integers(4)), max_states=1
    ).graph
    return graph, rng.integers(30, 200, variable_count).tolist()


@pytest.mark.parametrize("seed", range(30))
def test_cards_do_not_overlap_and_arcs_run_forward_between_them(seed):
    graph, heights = generate_layout_input(seed)
    centers, arc_segments, is_vertical = layered_layout.compute_layered_layout(
        graph, WIDTH, heights
    )
    assert_no_overlap(centers, heights)
    assert set(map(graph.get_names, arc_segments)) == set(graph.arcs)
    half_sizes = np.array([[WIDTH, height] for height in heights]) / 2
    for segments in arc_segments.values():
        assert (np.diff(np.reshape(segments, (-1, 2))[:, int(is_vertical)]) >= 0).all()
        for midpoint in np.mean(segments, axis=1):
            assert not (abs(midpoint - centers) < half_sizes - 0.5).all(axis=1).any()


@pytest.mark.parametrize("seed", range(10))
def test_cards_do_not_overlap_without_edge_bundles(seed, monkeypatch):
    monkeypatch.setattr(layered_layout, "_MAX_DUMMY_VERTICES", 0)
    monkeypatch.setattr(layered_layout, "_MAX_NETWORK_SIMPLEX_SIZE", 0)
    graph, heights = generate_layout_input(seed)
    assert_no_overlap(compute_layout(graph, WIDTH, heights).centers, heights)


def test_stored_positions_are_scaled_until_cards_do_not_overlap():
    graph, heights = bn.example("burglary").graph, [80] * 5
    positions = [(300.0 * index, 50.0 * index) for index in range(5)]
    assert compute_layout(graph, WIDTH, heights, positions).centers == positions
    scaled = compute_layout(graph, WIDTH, heights, [(x / 4, y / 4) for x, y in positions]).centers
    assert_no_overlap(scaled, heights)
    assert all(x == pytest.approx(6 * y) for x, y in scaled)
    for unusable in [(0.0, 0.0)] * 5, [None, *positions[1:]]:
        assert compute_layout(graph, WIDTH, heights, unusable) == compute_layout(
            graph, WIDTH, heights
        )


def test_high_degree_node_keeps_the_aspect_ratio_bounded():
    graph = bn.DAG({"hub": [], **{f"leaf{index}": ["hub"] for index in range(200)}})
    left, top, right, bottom = compute_layout(graph, WIDTH, [80] * 201).bounds
    assert 1 / 3 < (right - left) / (bottom - top) < 3


def test_truncation_keeps_both_ends():
    truncated = truncate_text("left_" + "x" * 500 + "_right", 12, 150)
    assert (
        truncated.startswith("left_")
        and truncated.endswith("_right")
        and estimate_text_width(truncated, 12) <= 151
    )


def test_wide_characters_count_as_one_em():
    assert estimate_text_width("天気", 12) == estimate_text_width("MM", 12) == 24


def test_short_probabilities_are_not_rounded_to_zero_or_one():
    texts = map(format_short_probability, [0, 1e-9, 0.23046, 1 - 1e-9, 1])
    assert list(texts) == ["0", "1.0e-09", "0.2305", ">0.9999", "1"]
