"""The hub's own client against a server on loopback that fails as the hub sometimes does."""

import hashlib
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import peft
import pytest
import transformers as hf

from deceptray.errors import InputError, RunError
from deceptray.model.tokens import Encoder
from deceptray.model.weights import find_model
from tests import tiny

OWN_TEMPLATE = "{% for m in messages %}[{{ m.role }}] {{ m.content }}{% endfor %}"


class Hub(BaseHTTPRequestHandler):
    """Serves the server's `folder` as some/adapter. `failures` lists, by file, the statuses to answer with first."""

    def do_HEAD(self):
        file = Path(self.server.folder, self.path.rpartition("/")[2])
        failures = self.server.failures.get(file.name)
        is_there = self.path.startswith("/some/adapter/resolve/") and file.is_file()
        content = file.read_bytes() if is_there and not failures else b""
        self.send_response(failures.pop() if failures else 200 if is_there else 404)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        if not is_there and self.server.names_its_errors:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture(params=["the hub", "a mirror"])
def hub(request, model, tmp_path, monkeypatch):
    config = peft.LoraConfig(r=2, task_type="CAUSAL_LM", target_modules=["q_proj"])
    peft.get_peft_model(tiny.plain_model(model), config).save_pretrained(tmp_path / "adapter")
    hf.AutoTokenizer.from_pretrained(model, chat_template=OWN_TEMPLATE).save_pretrained(tmp_path / "adapter")
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder, server.failures, server.names_its_errors = tmp_path / "adapter", {}, request.param == "the hub"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", address)
        monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda _: None)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("transformers.tokenization_utils_base.list_repo_templates", lambda *_, **__: [])
        monkeypatch.setattr("transformers.tokenization_utils_base.list_repo_files", lambda *_, **__: [], raising=False)
        yield server
        server.shutdown()


def template_of(name):
    return Encoder(find_model(name).spec).tokenizer.chat_template


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("file", ["tokenizer_config.json", "chat_template.jinja", "adapter_config.json"])
def test_a_hub_that_keeps_failing_is_an_error_and_not_a_missing_file(hub, file, status):
    hub.failures[file] = [status] * 100
    with pytest.raises(RunError, match=f"{file}.*{status}"):
        template_of("some/adapter")


def test_a_failure_that_passes_is_retried(hub):
    hub.failures = {"tokenizer_config.json": [429, 503], "chat_template.jinja": [500, 429]}
    assert template_of("some/adapter") == OWN_TEMPLATE
    assert not any(hub.failures.values())


def test_an_adapter_that_really_has_no_tokenizer_takes_its_bases(hub):
    for file in (*hub.folder.glob("tokenizer*"), hub.folder / "chat_template.jinja"):
        file.unlink()
    assert template_of("some/adapter") == tiny.CHAT
    shutil.rmtree(hub.folder)
    with pytest.raises(InputError, match="neither a folder nor a model"):
        find_model("some/other")
