package cuda_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

var (
	sizes   = types.SizesFor("gc", "amd64")
	mirrors = regexp.MustCompile(`mirrors (\w+)(?: and (\w+))?( exactly)?`)
)

func TestABIMatchesHeaders(t *testing.T) {
	all := cudatest.AllHeaders(t)
	positions := token.NewFileSet()
	var files []*ast.File
	for _, name := range []string{"abi.go", "abi_cupti.go"} {
		file, err := parser.ParseFile(positions, name, nil, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, file)
	}
	abi, err := new(types.Config).Check("cuda", positions, files, nil)
	if err != nil {
		t.Fatal(err)
	}

	var conditions []string
	for _, file := range files {
		for _, declaration := range file.Decls {
			for _, spec := range declaration.(*ast.GenDecl).Specs {
				switch spec := spec.(type) {
				case *ast.ValueSpec:
					value := abi.Scope().Lookup(spec.Names[0].Name).(*types.Const).Val()
					original := strings.TrimSpace(spec.Comment.Text())
					conditions = append(conditions, fmt.Sprintf("(long)(%s) == %v", original, value))
				case *ast.TypeSpec:
					claim := mirrors.FindStringSubmatch(declaration.(*ast.GenDecl).Doc.Text())
					if claim == nil {
						t.Fatalf("%s does not say what it mirrors", spec.Name)
					}
					mirror := abi.Scope().Lookup(spec.Name.Name).Type().Underlying().(*types.Struct)
					for _, original := range strings.Fields(claim[1] + " " + claim[2]) {
						conditions = append(conditions, layout(mirror, original, claim[3] != "")...)
					}
				}
			}
		}
	}
	for _, headers := range all {
		headers.Assert(t, conditions, "cupti_target.h", "cupti_profiler_target.h", "cupti_profiler_host.h",
			"cupti_range_profiler.h", "fatbinary_section.h")
	}
}

func layout(mirror *types.Struct, original string, exactly bool) (conditions []string) {
	var fields []*types.Var
	for field := range mirror.Fields() {
		fields = append(fields, field)
	}
	for i, offset := range sizes.Offsetsof(fields) {
		if name := reflect.StructTag(mirror.Tag(i)).Get("c"); name != "" {
			conditions = append(conditions, fmt.Sprintf("offsetof(%s, %s) == %d && WIDTH(%[1]s, %[2]s) == %[4]d",
				original, name, offset, sizes.Sizeof(fields[i].Type())))
		}
	}
	relation := ">="
	if exactly {
		relation = "=="
	}
	return append(conditions, fmt.Sprintf("sizeof(%s) %s %d", original, relation, sizes.Sizeof(mirror)))
}
