package statetest

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/runbridge/runbridge/state"
)

func missingKey(p *probe) {
	p.wantMissing("a")
	p.delete("a", state.Any)
	p.delete("a", state.Absent)
	p.wantList("")
}

func versions(p *probe) {
	first := p.put("a", "one", state.Absent)
	p.wantValue("a", "one", first)
	p.wantPutConflict("a", state.Absent)
	p.wantPutConflict("a", "never-given")
	p.wantPutConflict("b", first)
	p.wantMissing("b")

	second := p.put("a", "two", first)
	p.wantPutConflict("a", first)
	if _, err := p.store.Put(p.ctx, "a", nil, state.Any); err == nil {
		p.Fatalf("Put at version Any succeeded")
	}
	p.wantValue("a", "two", second)
}

func deletes(p *probe) {
	first := p.put("a", "one", state.Absent)
	second := p.put("a", "two", first)
	for _, wrong := range []state.Version{first, state.Absent, "never-given"} {
		p.wantDeleteConflict("a", wrong)
	}
	p.wantValue("a", "two", second)

	p.delete("a", second)
	p.wantMissing("a")
	p.delete("a", second)
	p.wantPutConflict("a", second)

	p.put("a", "three", state.Absent)
	p.delete("a", state.Any)
	p.wantMissing("a")
	p.wantList("")
}

// The value never changes, which a version made from the content would miss.
func noVersionReused(p *probe) {
	var given []state.Version
	for range 3 {
		created := p.put("a", "same", state.Absent)
		replaced := p.put("a", "same", created)
		for _, old := range given {
			if old == created || old == replaced {
				p.Fatalf("version %q was given again after a delete", old)
			}
			p.wantPutConflict("a", old)
		}
		p.delete("a", replaced)
		given = append(given, created, replaced)
	}
}

// noise returns n bytes that do not compress and are not text.
func noise(n int, seed byte) string {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b) // It cannot fail.
	return string(b)
}

func values(p *probe) {
	version := state.Absent
	for _, value := range []string{"", "\x00", "\n", "a\r\nb\n", "\x1f\x8b\x08\xff", noise(1501, 1), noise(state.MaxValueSize, 2), "short again", ""} {
		version = p.put("a", value, version)
		p.wantValue("a", value, version)
	}
	p.wantList("", "a")
}

func valuesAreCopied(p *probe) {
	value := []byte("kept")
	version, err := p.store.Put(p.ctx, "a", value, state.Absent)
	if err != nil {
		p.Fatalf("Put: %v", err)
	}
	clear(value)
	got, _, _ := p.store.Get(p.ctx, "a") // An error shows below.
	clear(got)
	p.wantValue("a", "kept", version)
}

func keys(p *probe) {
	long := strings.Repeat("x", state.MaxKeySize-1)
	all := []string{
		"a", "a/b", "a/b/c", "a-b", "a_b", "ab", "-", "_", "0", "7", "007",
		"__reserved__", "con", "nul/aux", // special to Datastore and to Windows
		long + "a", long + "b", strings.Repeat("d/", state.MaxKeySize/2-1) + "dd",
	}
	given := map[string]state.Version{}
	for _, key := range all {
		given[key] = p.put(key, key, state.Absent)
	}
	slices.Sort(all)
	p.wantList("", all...)
	p.wantList(long+"a", long+"a")
	for _, key := range all { // Each outlives the keys that are its prefixes.
		p.wantValue(key, key, given[key])
		p.delete(key, given[key])
		p.wantMissing(key)
	}
}

// refused reports whether err is a failure, and not one of the store's answers.
func refused(err error) bool {
	return err != nil && !errors.Is(err, state.ErrNotFound) && !errors.Is(err, state.ErrConflict)
}

func illegalArguments(p *probe) {
	for _, key := range []string{"", "/", "/a", "a/", "a//b", "A", "a.b", "../a", "a b", "é", strings.Repeat("x", state.MaxKeySize+1)} {
		_, _, getErr := p.store.Get(p.ctx, key)
		_, putErr := p.store.Put(p.ctx, key, nil, state.Absent)
		deleteErr := p.store.Delete(p.ctx, key, state.Any)
		if !refused(getErr) || !refused(putErr) || !refused(deleteErr) {
			p.Fatalf("the illegal key %.40q: Get: %v; Put: %v; Delete: %v; want each to refuse it", key, getErr, putErr, deleteErr)
		}
	}
	if _, err := p.store.Put(p.ctx, "a", make([]byte, state.MaxValueSize+1), state.Absent); !refused(err) {
		p.Fatalf("Put of a value over MaxValueSize: %v; want it refused", err)
	}
	p.wantList("")
}

func cancelledContext(p *probe) {
	version := p.put("a", "kept", state.Absent)
	ctx, cancel := context.WithCancel(p.ctx)
	cancel()
	errs := map[string]error{"List": nil}
	_, _, errs["Get"] = p.store.Get(ctx, "a")
	_, errs["Put"] = p.store.Put(ctx, "a", nil, version)
	errs["Delete"] = p.store.Delete(ctx, "a", state.Any)
	for _, err := range p.store.List(ctx, "") {
		errs["List"] = err
	}
	for method, err := range errs {
		if !errors.Is(err, context.Canceled) {
			p.Fatalf("%s with a cancelled context: %v; want context.Canceled", method, err)
		}
	}
	p.wantValue("a", "kept", version)
}
