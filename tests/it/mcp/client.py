"""Works beside a worker through the protocol's own client: client.py GITCREW MODE."""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters


async def main(gitcrew, mode):
    flags = ["mcp", "--agent", "python", "--can", "review"]
    server = StdioServerParameters(command=gitcrew, args=flags, env=dict(os.environ))
    async with Client(server, mode=mode) as client:

        async def call(tool, **arguments):
            reply = await client.call_tool(tool, arguments)
            assert not reply.is_error, reply
            return json.loads(reply.content[0].text)

        async def result_of(name):
            task = (await call("get_task", id=name, wait_seconds=50))["task"]
            assert task["state"] == "completed", task
            return task["result"]

        assert "claim_task" in [tool.name for tool in (await client.list_tools()).tools]
        path = "results/review.md"
        await call("add_task", id="first", type="shout", input="hello")
        await call(
            "add_task",
            id="review",
            type="review",
            input="Review it",
            depends_on=["first"],
            outputs=[path],
        )
        await call(
            "add_task", id="last", type="shout", input="sign it", depends_on=["review"]
        )
        await result_of("first")

        claim = await call("claim_task")
        verdict = claim["dependencies"][0]["result"] + " reads well"
        answer = {"token": claim["token"], "result": verdict}
        assert (await client.call_tool("complete_task", answer)).is_error
        await call("complete_task", **answer, outputs=[{"path": path, "text": "好\n"}])
        last = await result_of("last")

        await call("add_task", id="spare", type="review", input="Left undone")
        assert (await call("claim_task"))["task"]["id"] == "spare"
        print(json.dumps({"version": client.protocol_version, "last": last}))


asyncio.run(main(*sys.argv[1:]))
