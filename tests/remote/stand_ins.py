"""Stand-ins for other makers' engines, written from their documented limits and forms of error.

Their model gives an option the logit of how often the state names it, and the first option shown a little more.
"""

import json
import math
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FIRST_PLACE = 0.5


def shares(state, names):
    weights = [math.exp(str(state).count(name) + FIRST_PLACE * (at == 0)) for at, name in enumerate(names)]
    return [weight / sum(weights) for weight in weights]


class Refused(Exception):
    """Its arguments are a status and a message."""


class Engine:
    """llama.cpp with a decision model. The others say how they differ."""

    owner, models, key = "llamacpp", ("kev",), None
    decides = chats = True
    most_options, most_questions, most_listed, most_bytes, context = 255, 256, 1000, math.inf, 2000
    digits, first_token = 17, None

    def __init__(self, **changes):
        self.seen, self.keys, self.before, self.gone = [], set(), lambda body: None, False
        vars(self).update(changes)

    def error(self, status, message):
        return {"error": {"code": status, "message": message, "type": "invalid_request_error"}}

    def listing(self):
        return {"data": [{"id": name, "owned_by": self.owner} for name in self.models]}

    def check_model(self, name):
        """It answers to any name."""

    def no_decisions(self):
        raise Refused(501, "This server does not support decisions.")

    def overflow(self):
        raise Refused(400, "The request exceeds the available context size.")

    def respond(self, path, authorization, data):
        self.keys.add(authorization)
        if self.key and authorization != f"Bearer {self.key}":
            raise Refused(401, f"Invalid key: {authorization}")
        if path == "/v1/models":
            return self.listing()
        if path != "/v1/systemone" and not (self.chats and path == "/v1/chat/completions"):
            raise Refused(404, "File Not Found")
        self.seen.append(body := json.loads(data))
        self.before(body)
        self.check_model(body["model"])
        return self.decide(body, len(data)) if path == "/v1/systemone" else self.chat(body)

    def decide(self, body, size):
        if not self.decides:
            self.no_decisions()
        if size > self.most_bytes:
            raise Refused(413, "request body exceeds 64 KiB")
        if not body["state"] or len(body["questions"]) > self.most_questions:
            raise Refused(400, "needs a state, and fewer questions")
        if len(str(body["state"]).split()) > self.context:
            self.overflow()
        answers = {key: self.answer(body["state"], question) for key, question in body["questions"].items()}
        return {"model": body["model"], "answers": answers, "usage": {"input_tokens": 7}}

    def answer(self, state, question):
        criteria = question.get("criteria") or {"true": "", "false": ""}
        texts = dict(enumerate(criteria)) if isinstance(criteria, list) else criteria
        if question.keys() - {"type", "instructions", "criteria"} or not question.get("instructions"):
            raise Refused(400, "needs instructions, and no unknown field")
        if not 2 <= len(texts) <= self.most_options or not all(isinstance(text, str) for text in texts.values()):
            raise Refused(400, f"criteria must be 2 to {self.most_options} strings")
        names = list(map(str, texts))
        p = {name: round(share, self.digits) for name, share in zip(names, shares(state, names), strict=True)}
        return {"noul": p["true"]} if question["type"] == "noul" else {"probabilities": p}

    def chat(self, body):
        if body["top_logprobs"] > self.most_listed:
            raise Refused(400, f"top_logprobs must be at most {self.most_listed}")
        prompt = body["messages"][0]["content"]
        tokens = self.count(len(prompt.split()))
        _, state, question = prompt.split('"""')
        options = dict(re.findall(r"^([A-Z])\. (\w+)", question, re.M)) or {"Yes": "true", "No": "false"}
        listed = {}
        for label, p in zip(options, shares(state, options.values()), strict=True):
            listed |= {label: 0.6 * p, f" {label}": 0.3 * p}
        listed = {self.first_token: 0.9} if self.first_token else listed
        listed |= {f"word{n}": 0.001 / (n + 1) for n in range(100)}
        best = sorted(listed, key=listed.get, reverse=True)[: body["top_logprobs"]]
        first = {"top_logprobs": [{"token": token, "logprob": math.log(listed[token])} for token in best]}
        usage = {"prompt_tokens": tokens}
        return {"model": body["model"], "choices": [{"logprobs": {"content": [first]}}], "usage": usage}

    def count(self, tokens):
        return tokens if tokens <= self.context else self.overflow()


class Ollama(Engine):
    owner, models = "library", ("nimble:latest",)
    most_options, most_questions, most_listed, most_bytes = 26, 64, 20, 2**16

    def error(self, status, message):
        return {"error": message}

    def check_model(self, name):
        if not {name, f"{name}:latest"} & set(self.models):
            raise Refused(404, f"model '{name}' not found")

    def no_decisions(self):
        raise Refused(400, "this model does not support decisions")

    def count(self, tokens):
        return min(tokens, self.context)


class Vllm(Engine):
    owner, models = "vllm", ("Qwen/Qwen3-0.6B",)
    most_options, most_questions, most_listed = 26, 64, 20

    def error(self, status, message):
        return {"error": super().error(status, message)["error"] | {"param": None}}

    def check_model(self, name):
        if name not in self.models:
            raise Refused(404, f"The model `{name}` does not exist.")


class Sglang(Engine):
    owner = "sglang"

    def error(self, status, message):
        return {"object": "error", "message": message, "type": "BadRequestError", "code": status}


class TypeSafe(Engine):
    models, chats, digits = ("jev-2", "jev-latest"), False, 2

    def error(self, status, message):
        return {"detail": {"error_type": "max_tokens_exceeded" if message == "Over." else "error", "message": message}}

    def listing(self):
        return {"models": [{"name": name} for name in self.models]}

    def check_model(self, name):
        if name not in self.models:
            raise Refused(400, f"Unknown model {name}")

    def overflow(self):
        raise Refused(400, "Over.")


@contextmanager
def listening(engine):
    """Serves the engine on loopback, at `engine.url`. While it is `gone`, it hangs up without a word."""

    class Handler(BaseHTTPRequestHandler):
        def handle(self):
            with suppress(ConnectionError, json.JSONDecodeError):  # The client hangs up on calls that it drops.
                super().handle()

        def do_POST(self):
            data = self.rfile.read(int(self.headers["content-length"] or 0))
            try:
                status, content = 200, engine.respond(self.path, self.headers["authorization"], data)
            except Refused as refusal:
                status, content = refusal.args[0], engine.error(*refusal.args)
            if not engine.gone:
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(content).encode())

        do_GET = do_POST

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        engine.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        try:
            yield engine
        finally:
            server.shutdown()
