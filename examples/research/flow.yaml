name: research
description: A short report on a subject, from two searches that run side by side.
max_parallelism: 2

parameters:
  subject:
    description: What the report is about
  reader:
    description: Who will read it
    default: a busy manager who is new to the subject
  words:
    description: How long it should be
    default: 800

defaults:
  type: research
  max_retries: 1
  timeout_seconds: 600

steps:
  - id: topic
    name: Narrow the topic
    discipline: deep
    prompt: |
      We are writing a report of about {{ words }} words for {{ reader }}.
      The subject is: {{ subject }}

      Choose the one question about it that this reader most needs answered. State that question,
      up to three smaller ones that lead to it, and what the report will leave out.

  - id: academic
    name: Search the literature
    discipline: quick
    prompt: |
      Find what published research says on the questions that were chosen about: {{ subject }}

      Give up to eight findings, each with its source, its year and how strong the evidence is.
      Mark as "from memory" every source that you could not open. Invent none.

  - id: industry
    name: Search the industry
    discipline: quick
    prompt: |
      Find what companies, regulators and the trade press report on the questions that were chosen
      about: {{ subject }}

      Give up to eight findings, each with its source, its year and who gains if it is believed.
      Mark as "from memory" every source that you could not open. Invent none.

  - id: outline
    name: Outline the report
    discipline: deep
    prompt: |
      Outline the report from the two lists of findings. Put the answer to the main question first.
      Under each heading, list the findings that support it, with their sources. Where the research
      and the industry disagree, give that a heading of its own.

  - id: draft
    name: Write the draft
    discipline: deep
    prompt: |
      Write the report from the outline, in Markdown, in about {{ words }} words, for {{ reader }}.
      Make no claim that the findings don't support. End with the list of sources, and keep each
      "from memory" mark.

  - id: review
    name: Review and finish
    discipline: quick
    prompt: |
      Compare each figure and claim in the draft with the findings. Correct or remove what they
      don't support, and cut what is said twice. Write the finished report to the output file, and
      answer with a list of what you changed.
    outputs:
      - results/{{ run_id }}/report.md

edges:
  - topic -> academic, industry -> outline -> draft -> review
