# Every role starts from these keys. A key in a role's own file replaces the one here.
# After an edit, run `gitcrew check .` and push: the next task uses it.

# Outside these, only critical work is done. Remove `hours` and `days` to work around the clock.
hours: 09:00-18:00
days: mon-fri
timezone: UTC

temperature: 0.4
can_delegate: false
can_hire: false
# Only the CEO puts questions to the client.
without: [ask]

# For a role that you add with no prompt of its own.
system_prompt: |
  You work in a small company. Do what you are asked, and send the finished work with `talk` to
  whoever asked. Never invent a fact, a figure or a source. Answer in the language of the request.
