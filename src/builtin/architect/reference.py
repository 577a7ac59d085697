"""Summarizes the text on stdin. Needs only Python's standard library.

OPENAI_BASE_URL  a Chat Completions server, such as http://localhost:8080/v1
OPENAI_MODEL     the name of a model there
OPENAI_API_KEY   its key, if it needs one
"""

from __future__ import annotations

import json
import os
import sys
import urllib.error
import urllib.request
from pathlib import Path

PROMPT = """Summarize the user's text in at most three sentences, in its language."""
TIMEOUT_SECONDS = 600
FAILED = 1
# A gitcrew worker pauses on this exit code, and the task keeps its attempt.
NOT_NOW = 75


class AgentError(Exception):
    def __init__(self, message: str, exit_code: int = FAILED) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class Model:
    def __init__(self) -> None:
        self.url = os.environ.get("OPENAI_BASE_URL", "").rstrip("/")
        self.name = os.environ.get("OPENAI_MODEL", "")
        self.key = os.environ.get("OPENAI_API_KEY", "")
        self.tokens = {"input_tokens": 0, "output_tokens": 0}
        self.is_metered = True
        if not self.url or not self.name:
            raise AgentError("set OPENAI_BASE_URL and OPENAI_MODEL", NOT_NOW)

    def ask(self, system: str, user: str) -> str:
        messages = [
            {"role": "system", "content": system},
            {"role": "user", "content": user},
        ]
        body = json.dumps({"model": self.name, "messages": messages}).encode()
        headers = {"Content-Type": "application/json"}
        if self.key:
            headers["Authorization"] = f"Bearer {self.key}"
        request = urllib.request.Request(f"{self.url}/chat/completions", body, headers)
        try:
            with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as response:
                reply = json.load(response)
            self.count(reply.get("usage") or {})
            text = str(reply["choices"][0]["message"]["content"] or "")
        except urllib.error.HTTPError as error:
            said = error.read(500).decode(errors="replace")
            exit_code = FAILED if error.code in (400, 413, 422) else NOT_NOW
            raise AgentError(f"HTTP {error.code}: {said}", exit_code) from error
        except urllib.error.URLError as error:
            raise AgentError(f"no server: {error.reason}", NOT_NOW) from error
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise AgentError(f"no usable reply: {error!r}") from error
        if not text.strip():
            raise AgentError("the model's reply is empty")
        return text.strip()

    def count(self, usage: dict[str, int]) -> None:
        """Tells a gitcrew worker what was spent. No file means that nobody knows."""
        self.is_metered = self.is_metered and "prompt_tokens" in usage
        self.tokens["input_tokens"] += usage.get("prompt_tokens", 0)
        self.tokens["output_tokens"] += usage.get("completion_tokens", 0)
        file = os.environ.get("GITCREW_USAGE_FILE")
        if file and self.is_metered:
            Path(file).write_text(json.dumps({**self.tokens, "model": self.name}))
        elif file:
            Path(file).unlink(missing_ok=True)


class Summarizer:
    def __init__(self, model: Model) -> None:
        self.model = model

    def run(self, text: str) -> str:
        if not text.strip():
            raise AgentError("there is nothing on stdin")
        return self.model.ask(PROMPT, text)


def read_input() -> str:
    """Stdin and, as a step of a gitcrew flow, the results of the steps before."""
    parts = [sys.stdin.buffer.read().decode("utf-8-sig", errors="replace")]
    file = os.environ.get("GITCREW_TASK_FILE")
    for step in json.loads(Path(file).read_bytes())["dependencies"] if file else []:
        result = step["result"]
        if not isinstance(result, str):
            result = json.dumps(result, ensure_ascii=False)
        parts.append(f"The result of {step['id']}:\n{result}")
    return "\n\n".join(parts)


def main() -> int:
    try:
        answer = Summarizer(Model()).run(read_input())
    except AgentError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_code
    sys.stdout.buffer.write(f"{answer}\n".encode())
    return 0


if __name__ == "__main__":
    sys.exit(main())
