# Serial, because one process already uses every core and reads the project only once.
- id: deadline-lint
  name: deadline-lint
  description: Find timeouts, retries and queues that ignore the request's deadline.
  entry: deadline-lint check
  language: python
  types: [python]
  require_serial: true
- id: deadline-lint-project
  name: deadline-lint (whole project)
  description: Also find what a commit causes in files that it does not touch.
  entry: deadline-lint check
  language: python
  pass_filenames: false
  always_run: true
- id: deadline-fix
  name: deadline-fix
  description: Rewrite timeouts, retries and queues to keep the request's deadline.
  entry: deadline-fix
  language: python
  types: [python]
  require_serial: true
