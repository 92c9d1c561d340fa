# The layout of the product's code. Tests are left out, since their manifests and table rows read better on one line.
version: "2"

run:
  allow-parallel-runners: true
  tests: false

linters:
  default: none
  enable:
    - gocritic
    - lll
  settings:
    gocritic:
      disable-all: true
      enabled-checks:
        - ruleguard
      settings:
        ruleguard:
          failOn: all
          rules: ${base-path}/rules.go
    lll:
      line-length: 120
      tab-width: 4
