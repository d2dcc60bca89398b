package statetest

import (
	"fmt"

	"github.com/runbridge/runbridge/state"
)

func listByPrefix(p *probe) {
	for _, key := range []string{"b", "a_", "a/c/d", "az", "a0", "a", "a/b", "a-b"} {
		p.put(key, "", state.Absent)
	}
	// The order is that of the bytes, not of a walk through folders.
	p.wantList("", "a", "a-b", "a/b", "a/c/d", "a0", "a_", "az", "b")
	p.wantList("a", "a", "a-b", "a/b", "a/c/d", "a0", "a_", "az")
	p.wantList("a/", "a/b", "a/c/d")
	p.wantList("a/c", "a/c/d")
	p.wantList("a/b", "a/b")
	for _, prefix := range []string{"c", "a/b/", "a.", "A", "/", "../", "\xff"} {
		p.wantList(prefix)
	}
}

// There are more keys than fit the usual page of a thousand.
func listManyKeys(p *probe) {
	keys := make([]string, 1100)
	for i := range keys {
		keys[i] = fmt.Sprintf("many/%04d", i)
	}
	p.together(func(worker int) error {
		for i := worker; i < len(keys); i += workers {
			if _, err := p.store.Put(p.ctx, keys[i], nil, state.Absent); err != nil {
				return err
			}
		}
		return nil
	})
	p.put("many0", "", state.Absent)
	p.wantList("many/", keys...)
	p.wantList("many/0", keys[:1000]...)
}

// Together the values are larger than a gRPC reply may be.
func listLargeValues(p *probe) {
	keys := []string{"a", "b", "c", "d", "e", "f"}
	for _, key := range keys {
		p.put(key, noise(state.MaxValueSize, key[0]), state.Absent)
	}
	p.wantList("", keys...)
}

func useInsideList(p *probe) {
	given := map[string]state.Version{}
	for _, key := range []string{"old/a", "old/b", "old/c"} {
		given[key] = p.put(key, key, state.Absent)
	}
	for range p.store.List(p.ctx, "") {
		break // A sequence that went on would panic.
	}
	for key, err := range p.store.List(p.ctx, "old/") {
		if err != nil {
			p.Fatalf("List: %v", err)
		}
		p.wantValue(key, key, given[key])
		p.wantList(key, key)
		p.put("new/"+key, key, state.Absent)
		p.delete(key, given[key])
	}
	p.wantList("", "new/old/a", "new/old/b", "new/old/c")
}
