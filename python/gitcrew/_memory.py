"""Searches the history, and reads and corrects what the agents have learnt."""

from __future__ import annotations

from typing import Any

from ._binary import Binary


class Memory:
    """`Queue.memory`."""

    def __init__(self, binary: Binary) -> None:
        self._binary = binary

    def search(
        self, text: str, *, kind: str | None = None, limit: int = 20
    ) -> list[dict[str, Any]]:
        """What holds all the words, newest first. `kind` is task, result, error, note or event."""
        return list(self._binary.json("memory search", text, kind=kind, limit=limit))

    def patterns(self, request: str | None = None) -> list[dict[str, Any]]:
        """The flows that were learnt from completed runs: all, or those that match `request`."""
        words = [] if request is None else [request]
        return list(self._binary.json("memory patterns", *words))

    def preferences(self, agent: str | None = None) -> list[dict[str, Any]]:
        agents = [] if agent is None else [agent]
        return list(self._binary.json("memory preferences", *agents))

    def prefer(
        self, agent: str, category: str, value: str, *, evidence: str | None = None
    ) -> dict[str, Any]:
        """Adds a preference to the agent's prompts, or strengthens it."""
        said = (agent, category, value)
        return dict(self._binary.json("memory prefer", *said, evidence=evidence))

    def weaken(
        self, agent: str, category: str, value: str, *, evidence: str | None = None
    ) -> dict[str, Any]:
        said = (agent, category, value)
        return dict(self._binary.json("memory weaken", *said, evidence=evidence))

    def forget(self, agent: str, category: str, value: str) -> None:
        self._binary.json("memory forget", agent, category, value)
