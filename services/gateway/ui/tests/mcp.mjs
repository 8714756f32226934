// For the end-to-end tests: makes calls with the official MCP client, and prints the tools and the results as JSON.

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const { SWELL_TEST_URL: url, ARGOCD_AUTH_TOKEN: token } = process.env;
const requestInit = { headers: { authorization: `Bearer ${token}` } };
const client = new Client({ name: "swell-tests", version: "1.0.0" });
await client.connect(new StreamableHTTPClientTransport(new URL(`${url}/mcp`), { requestInit }));

const results = [];
for (const [name, input] of JSON.parse(process.argv[2]))
  results.push(await client.callTool({ name, arguments: input }));
console.log(JSON.stringify({ tools: (await client.listTools()).tools, results }));
await client.close();
