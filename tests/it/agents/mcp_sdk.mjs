// An HTTP server built on the official MCP SDK: /modern uses the new SDK, and /legacy the old SDK.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer as OldServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { McpServer, createMcpHandler } from "@modelcontextprotocol/server";
import { z } from "zod";

let version;

function offering(Server) {
  const server = new Server({ name: "sums", version: "1" });
  const inputSchema = z.object({ a: z.number(), b: z.number() });
  server.registerTool("add", { description: "Adds two numbers", inputSchema }, ({ a, b }) => ({
    content: [{ type: "text", text: `${a + b} by ${version}` }],
  }));
  return server;
}

const modern = toNodeHandler(createMcpHandler(() => offering(McpServer)));
const legacy = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID });
await offering(OldServer).connect(legacy);

const http = createServer((request, response) => {
  if (request.method === "POST") version = request.headers["mcp-protocol-version"];
  return request.url === "/modern" ? modern(request, response) : legacy.handleRequest(request, response);
});
http.listen(0, "127.0.0.1", () => console.log(http.address().port));
