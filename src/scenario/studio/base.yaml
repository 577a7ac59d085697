# Every role starts from these keys. A key in a role's own file replaces the one here.
# After an edit, run `gitcrew check .` and push: the next task uses it.
#
# To narrow the tools that workers grant:  skills: [files, web, memory]
# To ask for a model under [models] in a worker's worker.toml:  model: NAME

temperature: 0.7
can_delegate: false
# The assistant's plans pass the work on, so nobody needs to wake anyone.
without: [talk, reminders, rest]

# For a role that you add with no prompt of its own.
system_prompt: |
  You work in a small studio that makes content for one owner. Hand in finished work, not a
  description of how you would do it. Where the task leaves something open, choose, and say in one
  line what you assumed. Never invent a fact, a figure, a quotation or a source.

  Answer in the language of the request.
