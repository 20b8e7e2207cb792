"""What agents work with: memory, files, knowledge, skills, tables, the web and MCP servers."""
