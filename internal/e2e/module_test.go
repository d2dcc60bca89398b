package e2e

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/runbridge/runbridge/internal/testenv"
)

const module = "github.com/runbridge/runbridge/"

func TestCorePackagesStayLight(t *testing.T) {
	heavy := regexp.MustCompile(`^cloud\.google\.com/|^google\.golang\.org/|cloudevents|excelize|/xlsx$`)
	core := map[string][]string{
		"envelope":  nil,
		"format":    nil,
		"state":     nil,
		"jobenv":    {"envelope"},
		"dispatch":  {"envelope", "jobenv", "state"},
		"recordpub": {"envelope", "format", "state"},
	}
	for name, allowed := range core {
		out, err := exec.Command("go", "list", "-deps", module+name).Output()
		check(t, err)
		for _, dep := range strings.Fields(string(out)) {
			own := strings.TrimPrefix(dep, module)
			if _, isCore := core[own]; heavy.MatchString(dep) || isCore && own != name && !slices.Contains(allowed, own) {
				t.Errorf("%s links %s", name, dep)
			}
		}
	}
}

// files returns the content of the module's files with the given extension.
func files(t *testing.T, ext string) map[string]string {
	t.Helper()
	found := map[string]string{}
	check(t, filepath.WalkDir(testenv.Root(t), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == ".git" || entry.Name() == ".terraform") {
			return fs.SkipDir
		}
		if err != nil || filepath.Ext(path) != ext {
			return err
		}
		content, err := os.ReadFile(path)
		found[path] = strings.ReplaceAll(string(content), "\r\n", "\n")
		return err
	}))
	return found
}

func TestGoInDocsIsCompiled(t *testing.T) {
	words := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	var compiled strings.Builder
	for _, code := range files(t, ".go") {
		compiled.WriteString(words(code))
	}
	snippet, count := regexp.MustCompile("(?s)```go\n(.*?)```"), 0
	for path, page := range files(t, ".md") {
		for _, match := range snippet.FindAllStringSubmatch(page, -1) {
			if count++; !strings.Contains(compiled.String(), words(match[1])) {
				t.Errorf("%s has Go that is in no source file:\n%s", path, match[1])
			}
		}
	}
	if count == 0 {
		t.Error("found no Go in the docs")
	}
}

func TestLinksInDocsLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^):#]+)(#[^)]*)?\)`)
	code := regexp.MustCompile("(?s)```.*?```|`[^`\n]*`")
	for path, page := range files(t, ".md") {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(page, "code"), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), match[1])); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}
