"""The real server, over HTTP on loopback."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from urllib.parse import urlsplit

import httpx
import pytest
from starlette.exceptions import HTTPException

import mdpkit as mk
from mdpkit.cli.main import main
from mdpkit.jit import is_interpreted
from mdpkit.playground import server, store
from mdpkit.playground.app import create_app
from mdpkit.playground.catalogue import Catalogue
from mdpkit.playground.session import Session
from mdpkit.playground.warming import Warmer


@pytest.fixture
def client(address):
    with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture
def scene(client):
    path = "/api/scenes/" + client.post("/api/scenes", json={}).json()["key"]
    yield path
    client.delete(path)


def test_it_listens_on_loopback_and_moves_aside_if_its_port_is_taken(monkeypatch, capsys):
    with server._listener(0) as taken:
        host, port = taken.getsockname()
        assert (taken.family, host) == (socket.AF_INET, "127.0.0.1")
        monkeypatch.setattr(server, "USUAL_PORT", port)
        with server._listener(None) as other:
            assert other.getsockname()[1] != port
        assert main(["play", "--port", str(port), "--no-browser"]) == 2
    assert f"cannot listen on port {port}" in capsys.readouterr().err


@pytest.mark.parametrize(
    "host", ["example.test", "127.0.0.1.example.test", "localhost:1@example.test", "localhost."]
)
def test_a_foreign_host_is_refused(client, host):
    assert client.get("/", headers={"host": host}).status_code == 403
    assert client.post("/api/scenes", json={}, headers={"host": host}).status_code == 403


@pytest.mark.parametrize(
    "origin", ["http://example.test", "null", "http://127.0.0.1:1", "http://127.0.0.1", ""]
)
def test_a_foreign_origin_is_refused(client, scene, origin):
    for method in ("POST", "DELETE", "OPTIONS"):
        response = client.request(method, scene, json={}, headers={"origin": origin})
        assert response.status_code == 403
        assert "access-control-allow-origin" not in response.headers
    assert client.post(scene, json={}).status_code == 200


def test_its_own_page_is_served_under_a_strict_policy(client, address):
    host = f"localhost:{urlsplit(address).port}"
    response = client.get("/", headers={"host": host, "origin": f"http://{host}"})
    assert "mdpkit playground" in response.text
    assert "default-src 'self'" in response.headers["content-security-policy"]


@pytest.mark.parametrize("path", ["/app.py", "/%2e%2e/app.py", "/static/main.js", "/..%2f__init__.py"])
def test_only_the_shipped_files_are_served(client, path):
    assert client.get(path).status_code == 404


def change(**settings):
    return {"do": "change", "settings": settings}


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ([], "must be a JSON object"),
        ({"do": ["move"]}, "The command is"),
        ({"do": "change"}, "settings is None"),
        ({"do": "move", "unit": {}}, "The unit is"),
        ({"do": "move", "unit": "step", "amount": 10**7}, "from 0 to 1,000,000"),
        ({"do": "move", "unit": "act", "amount": 4}, "from 0 to 3"),
        ({"do": "seek", "moment": -1}, "The moment is -1"),
        (change(world="examples/robot.toml"), "it must be one of"),
        (change(learner="QLearning()"), "it must be one of"),
        (change(alpha="1/2"), "Alpha is '1/2'"),
        (change(seed=True), "whole number"),
        (change(alhpa=1), "did you mean 'alpha'"),
        (change(grid=None), "needs the model file"),
        (change(grid={"map": "\n".join(["." * 51] * 50)}), "up to 2,500 cells"),
        (change(grid={"map": "." * 101}), "100 a side"),
        (change(grid={"step_reward": 1e300}), "takes up to 1,000,000,000"),
        (change(grid={"legend": {"+": [1]}}), "must be a table"),
        (change(grid={"slip": 2}), "slip is 2"),
    ],
)
def test_bad_input_is_refused_with_a_reason(client, scene, request_, message):
    response = client.post(scene, json=request_)
    assert response.status_code == 400
    assert message in response.json()["error"]


@pytest.mark.parametrize(
    ("content", "kind", "status"),
    [
        pytest.param("{}", "text/plain", 415, id="form"),
        pytest.param("{", "application/json", 400, id="cut short"),
        pytest.param("[" * 60_000, "application/json", 400, id="deep"),
        pytest.param('{"do": "change", "settings": {"alpha": NaN}}', "application/json", 400, id="nan"),
        pytest.param(" " * 70_000 + "{}", "application/json", 413, id="large"),
    ],
)
def test_bad_bodies_are_refused(client, scene, content, kind, status):
    assert client.post(scene, content=content, headers={"content-type": kind}).status_code == status


def test_the_world_file_loads_as_the_same_world(client, scene, tmp_path):
    client.post(scene, json=change(discount=0.9, grid={"slip": 0.5}))
    (tmp_path / "world.toml").write_bytes(client.post(f"{scene}/world", json={}).content)
    assert (
        mk.load(tmp_path / "world.toml").layout.grid == mk.worlds.walker(discount=0.9, slip=0.5).layout.grid
    )
    client.post(scene, json=change(mode="tiger", prize=7))
    (tmp_path / "world.npz").write_bytes(client.post(f"{scene}/world", json={}).content)
    assert mk.load(tmp_path / "world.npz").expected_rewards("tiger-left").tolist() == [-1, -100, 7]


def test_a_full_store_refuses_until_a_scene_is_closed_or_idle(monkeypatch):
    scenes = store.Store()
    keys = [scenes.reserve() for _ in range(store.MAX_SCENES)]
    with pytest.raises(HTTPException, match="close a tab"):
        scenes.reserve()
    scenes.close(keys.pop())
    scenes.reserve()
    monkeypatch.setattr(store, "IDLE", 0.0)
    scenes.reserve()
    with pytest.raises(HTTPException, match="no longer open"), scenes.holding(keys[0]):
        pass


def test_a_tab_that_is_stuck_in_a_run_does_not_hold_up_another(monkeypatch):
    entered, released, move = Event(), Event(), Session._move

    def held_up(session, made):
        if made.amount > 1:
            entered.set()
            assert released.wait(60)
        return move(session, made)

    async def two_tabs(post):
        keys = [(await post("/api/scenes", json={})).json()["key"] for _ in range(2)]
        one, other = (f"/api/scenes/{key}" for key in keys)
        long_run = asyncio.create_task(post(one, json={"do": "move", "unit": "step", "amount": 5}))
        try:
            assert await asyncio.to_thread(entered.wait, 60)
            assert (await post(other, json={"do": "move", "unit": "step"})).json()["counts"]["step"] == 1
            assert (await post(one, json={})).status_code == 409
        finally:
            released.set()
        assert (await long_run).status_code == 200
        assert (await post(other, json={})).json()["counts"]["step"] == 1

    monkeypatch.setattr(Session, "_move", held_up)
    transport = httpx.ASGITransport(create_app(Catalogue(), Warmer()))
    asyncio.run(two_tabs(httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1").post))


def test_a_request_never_waits_for_the_compiler():
    warmer, opening, large = Warmer(), Catalogue().opening, 10**9
    with warmer.promptly():
        assert is_interpreted(large)
        assert not ThreadPoolExecutor().submit(is_interpreted, large).result()
    warmer.ready = True
    with warmer.promptly(opening):
        assert not is_interpreted(large)
    with warmer.promptly(opening.changed({"learner": "sarsa"})):
        assert is_interpreted(large)
