import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from envcheck.errors import InputError
from envcheck.probe.model import find_model
from envcheck.records.facts import Facts, Site
from envcheck.records.run import Location, Run, Setting

CONFIG = json.dumps({"model_type": "llama", "num_attention_heads": 6})
IN_THE_TABLE = "Qwen/Qwen2.5-7B-Instruct"


@pytest.fixture(autouse=True)
def _empty_home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in (
        "HF_HUB_CACHE",
        "HUGGINGFACE_HUB_CACHE",
        "HF_TOKEN",
        "HUGGING_FACE_HUB_TOKEN",
        "HF_TOKEN_PATH",
    ):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))


@pytest.fixture
def hub(monkeypatch):
    """A Hub that has lab/tiny. Gives the path and the credentials of each request."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append((self.path, self.headers["Authorization"]))
            name = self.path.split("/")[2]
            self.send_response(int(name) if name.isdigit() else 200 if name == "tiny" else 401)
            self.end_headers()
            self.wfile.write(CONFIG.encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield requests
        server.shutdown()


def heads(name, *, live=True, online=False, **variables):
    run = Run(
        settings={"model": Setting("model", name, Location("scripts/train.sh", 1))},
        variables={key: Setting(key, value) for key, value in variables.items()},
    )
    model = find_model(Facts(run=run, site=Site("python", (), {}) if live else None), online=online)
    return model and model.heads


def write(path, text=CONFIG, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding)


def cache(home, name):
    repository = home / "hub" / f"models--{name.replace('/', '--')}"
    write(repository / "refs/main", "abc\n")
    write(repository / "snapshots/abc/config.json")


@pytest.mark.parametrize(("folder", "encoding"), [("m", "utf-8"), ("scripts/m", "utf-16")])
def test_a_folder_is_found_from_here_or_beside_the_script(folder, encoding, tmp_path):
    write(tmp_path / folder / "config.json", encoding=encoding)
    assert heads("m", live=False) == 6


def test_this_machines_files_do_not_speak_for_another(tmp_path):
    write(tmp_path / "m/config.json")
    cache(tmp_path / "hf", "lab/tiny")
    for name in (str(tmp_path / "m"), "lab/tiny"):
        assert (heads(name), heads(name, live=False)) == (6, None)


def test_the_cache_outranks_the_table_and_the_script_may_move_it(tmp_path):
    cache(tmp_path / "elsewhere", IN_THE_TABLE)
    assert (heads(IN_THE_TABLE), heads(IN_THE_TABLE, HF_HOME=str(tmp_path / "elsewhere"))) == (28, 6)


@pytest.mark.parametrize("text", ["{", "[1]", "\0", "[" * 100_000, '{"r": 8}'], ids=range(5))
def test_a_config_that_is_not_one_leaves_the_table(text, tmp_path):
    write(tmp_path / IN_THE_TABLE / "config.json", text)
    assert heads(IN_THE_TABLE) == 28


@pytest.mark.parametrize("name", ["a\0b", "x" * 5000, "~nobody-at-all/m", ""], ids=range(4))
def test_a_name_that_is_no_path_is_an_unknown_model(name):
    assert heads(name) is None


def test_the_hub_is_asked_only_when_online_and_only_for_a_hub_name(hub):
    assert (heads("lab/tiny"), heads("../lab/tiny", online=True), hub) == (None, None, [])
    assert heads("lab/tiny", online=True) == 6
    assert hub == [("/lab/tiny/resolve/main/config.json", None)]


def test_a_script_cannot_choose_where_the_token_goes(hub, tmp_path):
    write(tmp_path / "hf/token", "stored\n")
    assert heads("lab/tiny", online=True, HF_ENDPOINT="unusable", HF_TOKEN="other") == 6
    assert hub[0][1] == "Bearer stored"


def test_a_refusal_falls_back_on_the_table_or_names_its_cause(hub):
    assert heads(IN_THE_TABLE, online=True) == 28
    with pytest.raises(InputError, match=r"lab/gated.*401.*HF_TOKEN"):
        heads("lab/gated", online=True)


@pytest.mark.parametrize("token", ["hunter2\nhunter2", "hunter2\u4e2d"])
def test_a_malformed_token_is_not_quoted(token, hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", token)
    with pytest.raises(InputError) as refusal:
        heads("lab/tiny", online=True)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(("name", "found"), [("…/models/Qwen2.5-7B/", 28), ("…/Qwen2.5-7B-…", None)])
def test_a_folder_under_an_unknown_one_is_known_by_its_name(name, found):
    model = find_model(Facts(run=Run(settings={"model": Setting("model", name, known=False)})))
    assert (model and model.heads) == found


def test_the_hubs_variables_are_obeyed(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "own")
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "yes")
    assert heads("lab/tiny", online=True) == 6 and hub[0][1] is None
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(InputError, match="HF_HUB_OFFLINE"):
        heads("lab/tiny", online=True)
    assert len(hub) == 1


@pytest.mark.parametrize(("status", "cause", "calls"), [(404, "no such model", 1), (503, "has a fault", 3)])
def test_each_refusal_has_its_own_cause_and_a_passing_one_is_retried(hub, status, cause, calls):
    with pytest.raises(InputError, match=cause):
        heads(f"lab/{status}", online=True)
    assert len(hub) == calls


def test_the_runs_revision_is_asked_for(hub):
    options = {"model_revision": Setting("model_revision", "refs/pr/1")}
    find_model(Facts(run=Run(settings={"model": Setting("model", "lab/tiny")}, options=options)), online=True)
    assert hub[0][0] == "/lab/tiny/resolve/refs%2Fpr%2F1/config.json"
