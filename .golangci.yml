version: "2"
run:
  build-tags: [cuda, nvml]
linters:
  default: standard
  enable: [errorlint, exhaustive, gocritic, misspell, nolintlint, revive, unconvert, unparam]
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    nolintlint:
      require-explanation: true
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
