# Three rules that stand for DL101, DL102 and DL401, as far as Semgrep can state them in one file.
rules:
  - id: missing-timeout
    languages: [python]
    severity: ERROR
    message: The call has no timeout.
    patterns:
      - pattern-either:
          - pattern: requests.$METHOD(...)
          - patterns:
              - pattern-inside: |
                  $SESSION = requests.Session()
                  ...
              - pattern: $SESSION.$METHOD(...)
      - metavariable-regex:
          metavariable: $METHOD
          regex: ^(get|post|put|patch|delete|head|options|request)$
      - pattern-not: $CLIENT.$METHOD(..., timeout=$TIMEOUT, ...)
  - id: hardcoded-timeout
    languages: [python]
    severity: WARNING
    message: The call has a fixed timeout.
    patterns:
      - pattern-either:
          - pattern: requests.$METHOD(..., timeout=$TIMEOUT, ...)
          - pattern: httpx.$METHOD(..., timeout=$TIMEOUT, ...)
      - metavariable-comparison:
          metavariable: $TIMEOUT
          comparison: $TIMEOUT > 0
  - id: swallowed-cancellation
    languages: [python]
    severity: ERROR
    message: Cancellation is caught and not raised again.
    patterns:
      - pattern: |
          try:
              ...
          except asyncio.CancelledError:
              ...
      - pattern-not: |
          try:
              ...
          except asyncio.CancelledError:
              ...
              raise
