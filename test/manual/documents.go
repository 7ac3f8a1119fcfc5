// Package manual keeps the docs true to the code. Its tests fail when a generated part is out of date, and rewrite it with -update.
package manual

import (
	"reflect"

	"github.com/reqpath/kubectl-reqpath/internal/cli"
	"github.com/reqpath/kubectl-reqpath/internal/feature/access"
	"github.com/reqpath/kubectl-reqpath/internal/feature/compare"
	"github.com/reqpath/kubectl-reqpath/internal/feature/explain"
	"github.com/reqpath/kubectl-reqpath/internal/feature/fleet"
	"github.com/reqpath/kubectl-reqpath/internal/feature/monitor"
	"github.com/reqpath/kubectl-reqpath/internal/feature/timeline"
	"github.com/reqpath/kubectl-reqpath/internal/feature/top"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

// Documents are the types that -o json prints, by their kind.
var Documents = map[string]reflect.Type{
	"Report":       reflect.TypeFor[compare.Report](),
	"Fleet":        reflect.TypeFor[fleet.Report](),
	"Timeline":     reflect.TypeFor[timeline.Timeline](),
	"Load":         reflect.TypeFor[top.Load](),
	"Change":       reflect.TypeFor[monitor.Change](),
	"Summary":      reflect.TypeFor[monitor.Summary](),
	"History":      reflect.TypeFor[diagnose.History](),
	"Access":       reflect.TypeFor[access.Access](),
	"Subjects":     reflect.TypeFor[access.Subjects](),
	"Explanations": reflect.TypeFor[explain.Report](),
	"Version":      reflect.TypeFor[cli.Build](),
}
