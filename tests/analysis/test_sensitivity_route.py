import pytest
from fastapi.testclient import TestClient

import beliefnet as bn
from beliefnet.workbench import create_app


def test_sensitivity_route_returns_the_top_rows_of_the_python_result():
    net = bn.example("fire")
    query = {"event": "Fire", "evidence": {"Report": "true"}, "spread": 0.1}
    expected = bn.analysis.sensitivity(net, **query)
    client = TestClient(create_app(net), base_url="http://localhost")  # in-process; no socket
    assert client.post("/api/sensitivity", json={**query, "top": 3}).json() == {
        "question": "P(Fire=true | Report=true)",
        "posterior": pytest.approx(expected.posterior),
        "spread": 0.1,
        "rows": [pytest.approx(row) for row in expected.to_dict()["rows"][:3]],
    }
