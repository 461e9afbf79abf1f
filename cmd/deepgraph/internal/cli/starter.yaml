# Check this file with "deepgraph check", and try it with:
#   deepgraph run "Write a short poem to /poem.md, and have it reviewed"

# The providers are openai, anthropic, google_genai and ollama. This one reads
# its key from OPENAI_API_KEY. For any compatible server, write instead:
#   model: {name: "openai:qwen3", base_url: "http://localhost:8080/v1"}
model: openai:gpt-5.4

system_prompt: |
  You help with writing and research. Keep your work in files, and have the
  reviewer read anything important before you finish.

# The agent's files. Without this key they are kept in the thread.
workspace: ./work

todos: true

# Lets agents run commands. On Linux they are confined to the workspace, with no
# network, and held to the permissions. Those listed under allow skip the gate.
# shell: {allow: ["git status", "go test *"]}

# A limit on each run, subagents included. A limit on cost needs prices:
#   prices: {"provider:model": {input: 1, output: 4}}  # per million tokens
# budget: {calls: 200, cost: 5}

# Every call that can change something outside the thread waits for your
# approval, in subagents too. A key can also be a tool's name or a pattern such
# as shop_*, and false lets those calls through.
interrupt_on:
  "@writes": true

# mcp_servers:
#   shop:
#     command: ./shop-server
#     env: {SHOP_TOKEN: "${SHOP_TOKEN}"}
# With many tools, have the model search for those that it needs:
# defer_tools: true

subagents:
  - name: reviewer
    description: Reads a file and says what to improve. Give it the path.
    system_prompt: You review drafts. Name the few changes that matter most.
    permissions:
      - {operations: [write], paths: ["/**"], mode: deny}
