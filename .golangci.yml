version: "2"
linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable: [depguard, errorlint, misspell, unconvert]
  exclusions:
    presets: [std-error-handling]
  settings:
    depguard:
      # Data flows one way: gather, evidence, judge, report, render.
      rules:
        judging-is-pure:
          files:
            - "**/pkg/diagnose/**"
            - "**/internal/command/*.go"
            - "**/internal/probing/*.go"
            - "**/internal/series/*.go"
            - "**/pkg/evidence/*.go"
            - "**/internal/access/*.go"
            - "**/internal/classify/*.go"
            - "**/internal/clients/*.go"
            - "**/internal/compare/*.go"
            - "**/internal/top/*.go"
            - "**/internal/explain/*.go"
            - "**/internal/identity/*.go"
            - "**/internal/match/*.go"
            - "!$test"
          deny:
            - {pkg: os, desc: judging reads evidence only}
            - {pkg: net$, desc: judging reads evidence only}
            - {pkg: k8s.io/client-go/rest, desc: judging reads evidence only}
            - {pkg: github.com/reqpath/kubectl-reqpath/internal/apiclient, desc: judging reads evidence only}
            - {pkg: github.com/reqpath/kubectl-reqpath/pkg/probe, desc: judging reads evidence only}
            - {pkg: github.com/reqpath/kubectl-reqpath/pkg/metrics, desc: judging reads evidence only}
            - {pkg: github.com/reqpath/kubectl-reqpath/internal/render, desc: judging does not print}
        gathering-does-not-judge:
          files: ["**/pkg/probe/**", "**/pkg/metrics/*.go", "**/internal/apiclient/*.go", "!$test"]
          deny:
            - {pkg: github.com/reqpath/kubectl-reqpath/pkg/diagnose, desc: gathering only records}
            - {pkg: github.com/reqpath/kubectl-reqpath/internal/render, desc: gathering only records}
        the-sender-knows-no-gathering:
          files: ["**/pkg/probe/internal/sender/*.go"]
          deny:
            - {pkg: github.com/reqpath/kubectl-reqpath/pkg/probe, desc: every kind of gathering uses the sender}
        facts-come-before-checks:
          files: ["**/pkg/diagnose/internal/{finding,facts,timing,apply}/*.go"]
          deny:
            - {pkg: github.com/reqpath/kubectl-reqpath/pkg/diagnose/internal/checks, desc: checks read facts and never the reverse}
        the-lab-is-never-shipped:
          files: ["$all", "!$test", "!**/internal/lab/**"]
          deny:
            - {pkg: github.com/reqpath/kubectl-reqpath/internal/lab, desc: for tests and the demo only}
            - {pkg: sigs.k8s.io/controller-runtime, desc: for tests and the demo only}
formatters:
  enable: [gofmt]
