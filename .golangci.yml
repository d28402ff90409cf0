version: "2"
run:
  tests: true
  timeout: 15m
linters:
  default: none
  enable: [errcheck, errorlint, govet, ineffassign, misspell, staticcheck, unconvert, unused]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
