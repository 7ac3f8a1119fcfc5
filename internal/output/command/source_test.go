package command

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

const (
	programs = `(?:kubectl (?:-|(?:reqpath [a-z-]+|get|describe|logs|patch|delete|create|apply|auth|config|rollout|scale|edit|label|annotate) )|` +
		`etcdctl |curl -|openssl |helm (?:upgrade|install|rollback|uninstall|history|get) )`
	// A value goes where a command, or the advice to give a flag, has reached an argument.
	beforeArgument = `(?:\b` + programs + `[^:;,` + "`" + `]*|(?:with|add|use|pass) --[a-z-]+[= ]['"]?)`
)

var (
	concatenates = regexp.MustCompile(beforeArgument + `$`)
	// The builder, and the table of error messages, whose constant templates have {name} in place of %s.
	writesTemplates = regexp.MustCompile(`output/command/|classify/(?:template|rules_\w+)\.go`)
	formats         = regexp.MustCompile(beforeArgument + `%[\[sqv]`)
)

// handBuilt lists the places in a file at which a value is put into a command without the builder.
func handBuilt(file *ast.File) (places []token.Pos) {
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.BinaryExpr:
			if _, constant := node.Y.(*ast.BasicLit); node.Op == token.ADD && !constant && concatenates.MatchString(lastLiteral(node.X)) {
				places = append(places, node.OpPos)
			}
		case *ast.CallExpr:
			callee := calleeOf(node)
			for _, arg := range node.Args {
				_, constant := arg.(*ast.BasicLit)
				if strings.HasPrefix(callee, "fmt.") && formats.MatchString(lastLiteral(arg)) || callee == "command.Template" && !constant {
					places = append(places, arg.Pos())
				}
			}
		}
		return true
	})
	return places
}

func lastLiteral(expr ast.Expr) (text string) {
	switch expr := expr.(type) {
	case *ast.BinaryExpr:
		text = lastLiteral(expr.Y)
	case *ast.BasicLit:
		text, _ = strconv.Unquote(expr.Value)
	}
	return text
}

func calleeOf(call *ast.CallExpr) string {
	if selector, ok := call.Fun.(*ast.SelectorExpr); ok {
		if pkg, ok := selector.X.(*ast.Ident); ok {
			return pkg.Name + "." + selector.Sel.Name
		}
	}
	return ""
}

func TestNoCommandIsBuiltOutsideTheBuilder(t *testing.T) {
	files, read := token.NewFileSet(), 0
	check := func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") || writesTemplates.MatchString(filepath.ToSlash(path)) {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		read++
		for _, place := range handBuilt(file) {
			t.Errorf("%s: build this with command.New, which quotes the value", files.Position(place))
		}
		return nil
	}
	for _, root := range []string{"../..", "../../../pkg"} {
		if err := filepath.WalkDir(root, check); err != nil || read == 0 {
			t.Fatalf("read %d files: %v", read, err)
		}
	}
}

func TestHandBuiltCommandsAreFound(t *testing.T) {
	for expression, want := range map[string]int{
		`"run kubectl -n " + namespace`:                     1,
		`fmt.Sprintf("kubectl get pod %s -o yaml", name)`:   1,
		`fmt.Errorf("pick one with --selector '%s'", pick)`: 1,
		`command.New(command.Template(line))`:               1,
		`command.New("kubectl get pod %s", name)`:           0,
		`"kubectl apply would fail here: " + reason`:        0,
	} {
		file, err := parser.ParseFile(token.NewFileSet(), "", "package p; var _ = "+expression, 0)
		if err != nil || len(handBuilt(file)) != want {
			t.Errorf("%s: want %d found (%v)", expression, want, err)
		}
	}
}
