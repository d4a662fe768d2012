import hashlib
import os
import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
from huggingface_hub import constants, file_download, hf_hub_url
from weights.samples import (
    SMOLLM,
    assert_same_bits,
    download,
    normal,
    refusal_of,
    run_python,
    write_safetensors,
    write_shards,
)

from aiefold import UsageError, open_tensors

OLD, NEW = "a" * 40, "b" * 40
TOKEN = "hf_made_up_for_this_test"


class Handler(BaseHTTPRequestHandler):
    """Serves OWNER/REPO/resolve/REVISION/PATH from `hub.root / COMMIT / PATH`, as the Hub does."""

    def do_GET(self):
        hub = self.server.hub
        revision, name = map(unquote, re.fullmatch(r"/owner/repo/resolve/([^/]+)/(.+)", self.path).groups())
        commit, wanted = hub.branches.get(revision, revision), self.headers["Range"]
        token = self.headers["Authorization"]
        hub.log.append(SimpleNamespace(name=name, revision=revision, range=wanted, token=token, to=self.server))
        reply = SimpleNamespace(status=404, headers={}, body=b"")
        if (path := hub.root / commit / name).exists():
            reply = SimpleNamespace(status=200, headers={"X-Repo-Commit": commit}, body=path.read_bytes())
            size = len(reply.body)
            if hub.cdn not in (None, self.server):
                reply.status, reply.body = 302, b""
                reply.headers |= {"Location": address(hub.cdn) + self.path, "X-Linked-Size": size}
            elif wanted:
                first, last = map(int, re.findall(r"\d+", wanted))
                reply.status, reply.body = 206, reply.body[first : last + 1]
                reply.headers["Content-Range"] = f"bytes {first}-{last}/{size}"
        vars(reply).update(hub.fault(reply))
        if reply.status is None:
            return
        self.send_response(reply.status)
        for key, value in ({"Content-Length": len(reply.body)} | reply.headers).items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(reply.body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def address(server):
    return f"http://127.0.0.1:{server.server_port}"


@contextmanager
def serving(hub):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.hub = hub
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = SimpleNamespace(root=tmp_path, branches={"main": OLD}, log=[], fault=lambda reply: {}, cdn=None)
    hub.waits = []
    (tmp_path / OLD).mkdir()
    hub.arrays = write_shards(tmp_path / OLD)
    with serving(hub) as server:
        hub.address = address(server)
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub.address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        # Releases before 1.0 keep a copy.
        monkeypatch.setattr(file_download, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        monkeypatch.setattr(constants, "ENDPOINT", hub.address)
        assert hf_hub_url("owner/repo", "file").startswith(hub.address)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        monkeypatch.setattr(time, "sleep", hub.waits.append)
        yield hub


def test_only_the_index_one_header_and_the_tensor_are_fetched(hub):
    values = open_tensors("hf://owner/repo")["layer.2.weight"].read()
    assert_same_bits(values, hub.arrays["layer.2.weight"])
    index, shard = "model.safetensors.index.json", "model-00002-of-00002.safetensors"
    content = (hub.root / OLD / shard).read_bytes()
    start = content.index(values.tobytes())
    assert [(request.name, request.range) for request in hub.log if request.range] == [
        (index, f"bytes=0-{(hub.root / OLD / index).stat().st_size - 1}"),
        (shard, "bytes=0-7"),
        (shard, f"bytes=8-{len(content) - 2 * values.nbytes - 1}"),
        (shard, f"bytes={start}-{start + values.nbytes - 1}"),
    ]
    assert {request.token for request in hub.log} == {f"Bearer {TOKEN}"}


def test_a_push_does_not_change_an_open_source(hub):
    source = open_tensors("hf://owner/repo")
    hub.branches["main"] = NEW
    tensor = source["layer.3.weight"]
    assert_same_bits(tensor.read(), hub.arrays["layer.3.weight"])
    assert tensor.spans[0].file.startswith(f"hf://owner/repo@{OLD}/")
    assert {request.revision for request in hub.log[1:]} == {OLD}


@pytest.mark.parametrize("tail", ["@v2/text", "@refs/pr/7/text/", f"@{NEW}/text/model.safetensors", "@a%2Fb/text"])
def test_a_revision_and_a_path_choose_the_file(hub, tail):
    (hub.root / NEW / "text").mkdir(parents=True)
    write_safetensors(hub.root / NEW / "text/model.safetensors", {"w": normal(5), "empty": normal(0)})
    hub.branches |= dict.fromkeys(["v2", "refs/pr/7", "a/b"], NEW)
    source = open_tensors("hf://owner/repo" + tail)
    assert_same_bits(source["w"].read(), normal(5))
    assert_same_bits(source["empty"].read(), normal(0))


def test_a_repository_may_hold_only_a_q4nx_file(hub):
    (hub.root / OLD / "flm").mkdir()
    write_safetensors(hub.root / OLD / "flm/model.q4nx", {"w": normal(5)})
    assert_same_bits(open_tensors("hf://owner/repo/flm")["w"].read(), normal(5))


def test_a_redirect_keeps_the_range_and_drops_the_token(hub):
    with serving(hub) as hub.cdn:
        assert_same_bits(open_tensors("hf://owner/repo")["layer.1.weight"].read(), hub.arrays["layer.1.weight"])
    assert {request.token for request in hub.log if request.to is hub.cdn and request.range} == {None}


def test_a_mirror_is_chosen_by_hf_endpoint(hub):
    code = "import aiefold; print(*aiefold.open_tensors('hf://owner/repo'))"
    result = run_python(code, env=os.environ | {"HF_ENDPOINT": hub.address, "HF_HUB_OFFLINE": "0"})
    assert result.stdout.split() == list(hub.arrays)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda reply: {"status": 200, "headers": {}}, "status 200 and Content-Range None"),
        (lambda reply: {"headers": {}}, "status 206 and Content-Range None"),
        (
            lambda reply: {"headers": {"Content-Range": "bytes 0-511/1184"}},
            "Content-Range 'bytes 0-511/1184'",
        ),
        (
            lambda reply: {"headers": {"Content-Range": reply.headers["Content-Range"] + "0"}},
            "asked for bytes",
        ),
        (lambda reply: {"body": reply.body[:-1]}, "asked for 512 bytes, but the server sent 511"),
        (lambda reply: {"body": reply.body * 2}, "asked for 512 bytes, but the server sent more"),
        (
            lambda reply: {"headers": reply.headers | {"Content-Length": 512}, "body": b"cut"},
            "cannot read from",
        ),
        (lambda reply: {"status": 416}, "the server answered 416"),
        (lambda reply: {"status": 503, "body": b"\xe9"}, "cannot read from the Hub"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_reply_that_is_not_the_range_is_refused(hub, fault, message):
    tensor = open_tensors("hf://owner/repo")["layer.1.weight"]
    hub.fault = fault
    assert message in refusal_of(tensor.read)


def cut(reply, kept):
    return {"headers": reply.headers | {"Content-Length": len(reply.body)}, "body": reply.body[:kept]}


PASSING = {
    **{str(status): lambda reply, status=status: {"status": status, "body": b""} for status in (429, 500, 503)},
    "dropped": lambda reply: {"status": None},
    "cut": lambda reply: cut(reply, len(reply.body) // 2),
}


@pytest.mark.parametrize("fault", PASSING.values(), ids=PASSING)
def test_every_request_may_fail_twice(hub, fault):
    def twice_in_three(reply):
        return fault(reply) if len(hub.log) % 3 else {}

    hub.fault = twice_in_three
    assert_same_bits(open_tensors("hf://owner/repo")["layer.1.weight"].read(), hub.arrays["layer.1.weight"])
    assert hub.waits


def test_a_lasting_fault_ends_after_five_retries(hub):
    tensor = open_tensors("hf://owner/repo")["layer.1.weight"]
    hub.fault = PASSING["503"]
    assert "the server answered 503" in refusal_of(open_tensors, "hf://owner/repo")
    assert hub.waits == [1, 2, 4, 8, 8]
    hub.fault, hub.waits[:] = lambda reply: cut(reply, 0), []
    assert "replies break off at 0 of 512 bytes" in refusal_of(tensor.read)
    assert hub.waits == [1] * 5


def test_a_body_that_is_cut_again_and_again_is_resumed(hub):
    write_safetensors(hub.root / OLD / "big.safetensors", {"w": normal(2**18)})
    tensor = open_tensors("hf://owner/repo/big.safetensors")["w"]
    hub.fault = lambda reply: cut(reply, 2**17)
    assert_same_bits(tensor.read(), normal(2**18))
    assert len(hub.waits) == 7


def test_a_cdn_need_not_answer_a_head(hub):
    with serving(hub) as hub.cdn:
        hub.fault = lambda reply: {"status": 403} if reply.status == 200 else {}
        assert_same_bits(open_tensors("hf://owner/repo")["layer.1.weight"].read(), hub.arrays["layer.1.weight"])


@pytest.mark.parametrize(
    ("status", "headers", "message"),
    [
        (200, {}, "does not give the commit and size"),
        (404, {}, "neither model.safetensors nor model.safetensors.index.json was found"),
        (404, {"X-Error-Code": "RevisionNotFound"}, "no such revision"),
        (401, {"X-Error-Code": "RepoNotFound"}, "no such repository"),
        (403, {"X-Error-Code": "GatedRepo"}, "the repository is gated"),
        (403, {}, "the server answered 403 Forbidden"),
    ],
)
def test_a_refusal_by_the_server_is_named(hub, status, headers, message):
    hub.fault = lambda reply: {"status": status, "headers": headers}
    assert message in refusal_of(open_tensors, "hf://owner/repo")


def test_a_shard_from_another_commit_or_none_is_refused(hub):
    source = open_tensors("hf://owner/repo")
    hub.fault = lambda reply: {"headers": {"X-Repo-Commit": NEW}}
    assert f"at commit {OLD}, got {NEW}" in refusal_of(source.describe)
    hub.fault = lambda reply: {"status": 404}
    assert "the shard 'model-00001-of-00002.safetensors' is missing" in refusal_of(source.describe)


def test_offline_mode_is_obeyed(hub):
    code = "import aiefold; aiefold.open_tensors('hf://owner/repo')"
    result = run_python(code, env=os.environ | {"HF_ENDPOINT": hub.address, "HF_HUB_OFFLINE": "1"})
    assert "offline mode is enabled" in result.stderr
    assert hub.log == []


@pytest.mark.parametrize("source", ["hf://", "hf://repo", "hf://a/b@", "hf://a/b/../c", "hf://a/b c"])
def test_a_malformed_address_is_a_wrong_call(hub, source):
    with pytest.raises(UsageError):
        open_tensors(source)


def test_other_formats_must_be_downloaded(hub):
    assert "only safetensors is read from the Hub" in refusal_of(open_tensors, "hf://owner/repo/model.gguf")


@pytest.mark.parametrize("is_remote", [True, False])
def test_the_known_bytes_of_smollm2(is_remote):
    commit = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
    downloaded = download(SMOLLM, "config.json" if is_remote else "model.safetensors", commit)
    source = open_tensors(f"hf://{SMOLLM}@{commit}" if is_remote else downloaded)
    tensor = source["model.layers.3.self_attn.k_proj.weight"]
    assert (tensor.dtype, tensor.shape) == ("bfloat16", (192, 576))
    assert tensor.spans[0][1:4] == (8 + 30_528, 224_808_776, 225_029_959 + 1)
    digest = "61d7ec51c65dbbd18666edfca1bf6e286a640525cf898f8cd0bd5f92582845c7"
    assert hashlib.sha256(tensor.read().tobytes()).hexdigest() == digest
