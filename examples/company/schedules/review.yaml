cron: 0 16 * * wed
timezone: UTC
task:
  agent: coo
  input: It is {{ date }}. Say from your notes what is still open, and with whom.
