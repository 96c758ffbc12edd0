"""The daemon as an ACP agent, for editors. A session is a thread."""
