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
          files: ["**/internal/{model,judge}/**", "**/pkg/{diagnose,evidence}/**", "!$test"]
          deny:
            - {pkg: os}
            - {pkg: net$}
            - {pkg: github.com/reqpath/kubectl-reqpath/internal/kube/apiclient}
            - {pkg: github.com/reqpath/kubectl-reqpath/internal/gather}
        gathering-does-not-judge:
          files: ["**/internal/{kube,model,gather}/**", "**/pkg/{probe,metrics}/**", "!$test"]
          deny:
            - {pkg: github.com/reqpath/kubectl-reqpath/internal/judge}
            - {pkg: github.com/reqpath/kubectl-reqpath/pkg/diagnose}
        the-core-knows-no-command:
          files: ["**/internal/{kube,model,gather,judge}/**", "**/pkg/**", "!$test"]
          deny:
            - {pkg: github.com/reqpath/kubectl-reqpath/internal/feature}
            - {pkg: github.com/reqpath/kubectl-reqpath/internal/output/render}
        the-lab-is-never-shipped:
          files: ["**/{cmd,internal,pkg}/**", "!$test"]
          deny:
            - {pkg: github.com/reqpath/kubectl-reqpath/test}
            - {pkg: sigs.k8s.io/controller-runtime}
formatters:
  enable: [gofmt]
