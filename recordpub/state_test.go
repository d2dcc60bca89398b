package recordpub_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/recordpub"
)

const (
	keyed     = "state: {property: id}"
	snapshots = "state: {property: id, deletes: true}"
)

var ignoreRun = cmpopts.IgnoreFields(recordpub.Result{}, "Run")

func TestOnlyChangesArePublished(t *testing.T) {
	r := newRig(t, keyed)
	first := r.expect(csv("a,1", "b,2", "c,3"), `{"id":"a","v":"1"}`, `{"id":"b","v":"2"}`, `{"id":"c","v":"3"}`)
	second := r.expect(csv("d,4", "a,1", "b,9"), `{"id":"d","v":"4"}`, `{"id":"b","v":"9"}`)
	equal(t, &recordpub.Result{Read: 3, New: 1, Changed: 1, Unchanged: 1, Published: 2, Messages: 2}, second, ignoreRun)
	if second.Run <= first.Run {
		t.Errorf("run %d followed run %d", second.Run, first.Run)
	}
	r.expect(csv("a,1", "b,9", "c,3", "d,4"))
}

func TestWhatCountsAsAChange(t *testing.T) {
	const before = `{"id":7,"a":{"x":1,"y":[{"p":1,"q":"é"},2]},"seen":1,"n":null}`
	for after, changed := range map[string]bool{
		`{"n":null,"seen":1,"a":{"y":[{"q":"\u00e9","p":1},2],"x":1},"id":7}`: false,
		`{"id":7,"a":{"x":1,"y":[{"p":1,"q":"é"},2]},"seen":2,"n":null}`:      false,
		`{"id":7,"a":{"x":1,"y":[{"p":1,"q":"é"},2]},"n":null}`:               false,
		`{"id":"7","a":{"x":1,"y":[{"p":1,"q":"é"},2]},"seen":1,"n":null}`:    true,
		`{"id":7,"a":{"x":1,"y":[2,{"p":1,"q":"é"}]},"seen":1,"n":null}`:      true,
		`{"id":7,"a":{"x":1,"y":[{"p":"é","q":1},2]},"seen":1,"n":null}`:      true,
		`{"id":7,"a":{"x":1,"y":[{"p":1,"q":"é"},2]},"seen":1}`:               true,
	} {
		r := newRig(t, "state: {property: id, ignore: [seen, absent, seen]}")
		r.expect(file("a.json", before), before)
		res, err := r.Run(t.Context(), file("a.json", after))
		if err != nil || res.New != 0 || (res.Changed == 1) != changed {
			t.Errorf("%s: got %+v, %v; want changed to be %t", after, res, err, changed)
		}
	}
}

func TestCompositeKeys(t *testing.T) {
	r := newRig(t, "state: {property: [a, b], deletes: true}")
	rows := []string{`{"a":"x","b":"y,z"}`, `{"a":"x,y","b":"z"}`, `{"a":"x\n","b":1}`, `{"a":"x","b":"\n1"}`}
	r.expect(file("k.jsonl", strings.Join(rows, "\n")), rows...)
	r.expect(file("k.jsonl", strings.Join(slices.Delete(rows, 2, 3), "\n")), `{"a":"x\n","b":1,"_deleted":true}`)
}

func TestRepeatedKeys(t *testing.T) {
	repeats := csv("a,1", "b,1", "a,2", "a,3")
	r := newRig(t, keyed)
	equal(t, &recordpub.Result{Read: 4, New: 2, Repeated: 2, Published: 2, Messages: 2},
		r.expect(repeats, `{"id":"b","v":"1"}`, `{"id":"a","v":"3"}`), ignoreRun)
	r.expect(repeats)

	r = newRig(t, "state: {property: id, duplicate_keys: first}")
	r.expect(repeats, `{"id":"a","v":"1"}`, `{"id":"b","v":"1"}`)
	r.expect(repeats)

	newRig(t, "state: {property: id, duplicate_keys: error}").refuse(repeats, true, `line 4 repeats the key {"id":"a"}`)
}

func TestBadRecordsAreNeitherSentNorDeleted(t *testing.T) {
	r := newRig(t, snapshots+"\nformat: {id: {}, v: {conversion: {type: numeric}}}")
	r.expect(csv("a,1", "b,1", "c,1", "d,1"), `{"id":"a","v":1}`, `{"id":"b","v":1}`, `{"id":"c","v":1}`, `{"id":"d","v":1}`)
	r.refuse(csv("a,oops", "b,2", "c,1", "e,oops"), true, `2 bad records…line 2, field "v"`, `{"id":"b","v":2}`, `{"id":"d","_deleted":true}`)
	r.refuse(csv(",1", "b,3"), true, `line 2, field "id"…no key…nothing was deleted`, `{"id":"b","v":3}`)
	r.refuse(csv("b,3", "x,c,1"), true, "line 3…nothing was deleted")
	r.expect(csv("a,1", "b,3", "c,1", "e,1"), `{"id":"e","v":1}`)
}

func TestUnusableKeys(t *testing.T) {
	for record, reason := range map[string]string{
		`{}`: "no key", `{"id":null}`: "no key", `{"id":""}`: "no key", `{"id":[1]}`: "must be text", `{"id":{}}`: "must be text",
		`{"id":"` + strings.Repeat("k", 5000) + `"}`: "over the limit",
	} {
		newRig(t, keyed).refuse(file("a.jsonl", record+"\n"+`{"id":false}`), true, `line 1, field "id"…`+reason, `{"id":false}`)
	}
}

func TestMassDeletionGuard(t *testing.T) {
	load := func(config string) *rig {
		r := newRig(t, config)
		if _, err := r.Baseline(t.Context(), numbered(30, always("1"))); err != nil {
			t.Fatal(err)
		}
		return r
	}
	deleted := func(r *rig, left int) int64 {
		res, err := r.Run(t.Context(), numbered(left, always("1")))
		if err != nil {
			t.Fatal(err)
		}
		return res.Published
	}
	r := load(snapshots)
	r.refuse(numbered(14, always("2")), true, "would delete 16 of 30…state.max_delete_fraction")
	equal(t, 15, deleted(r, 15))
	equal(t, 10, deleted(r, 5)) // Ten may always go.
	equal(t, 30, deleted(load("state: {property: id, deletes: true, max_delete_fraction: 1}"), 0))

	// Keys that a dead run may never have sent do not count against the next file,
	r = load(snapshots)
	r.sink.fail = func(int) error { return errInjected }
	r.refuse(numbered(200, always("2")), false, "injected")
	r.sink.fail = nil
	// and those that it left in doubt are still guarded.
	r.refuse(numbered(1, always("1")), true, "would delete 29 of 30")
	equal(t, 200, deleted(r, 30))
}

func TestDatasetsAreKeptApart(t *testing.T) {
	r := newRig(t, `state: {property: id, deletes: true, dataset: '^(north|south)-'}`)
	r.expect(file("north-1.csv", "id\nn1\nn2\n"), `{"id":"n1"}`, `{"id":"n2"}`)
	r.expect(file("south-1.csv", "id\ns1\n"), `{"id":"s1"}`)
	r.refuse(file("east-1.csv", "id\ne1\n"), true, "does not match state.dataset")
	if _, err := r.Run(t.Context(), file("north-2.csv", "id\nn1\n")); err != nil {
		t.Fatal(err)
	}
	batch, err := recordpub.Decode[map[string]any](r.sink.messages[0])
	if err != nil {
		t.Fatal(err)
	}
	equal(t, &recordpub.Batch[map[string]any]{
		Records: []map[string]any{{"id": "n2", "_deleted": true}}, Deleted: true, Source: "north-2.csv", Dataset: "north", Run: batch.Run,
	}, batch)
}

func TestLateAndRepeatedFiles(t *testing.T) {
	r := newRig(t, keyed)
	r.expect(created(1, csv("a,1", "b,1")), `{"id":"a","v":"1"}`, `{"id":"b","v":"1"}`)
	r.expect(created(3, csv("a,1")))
	late := r.expect(created(2, csv("a,2", "b,2", "c,2")), `{"id":"b","v":"2"}`, `{"id":"c","v":"2"}`)
	equal(t, 1, late.Late)
	equal(t, "this version of it was already published", r.expect(created(2, csv("a,2"))).Skipped)
	r.expect(csv("a,4"), `{"id":"a","v":"4"}`) // Its arrival is later than them all.
	r.expect(created(5, csv("a,5")))

	r = newRig(t, snapshots)
	r.expect(created(2, csv("a,2")), `{"id":"a","v":"2"}`)
	equal(t, "a newer snapshot was already published", r.expect(created(1, csv("b,1"))).Skipped)
}

func TestReplacedGeneration(t *testing.T) {
	gone := func(day int) recordpub.Source {
		return created(day, recordpub.Source{Name: "rows.csv", Open: func(context.Context) (*recordpub.Content, error) { return nil, fs.ErrNotExist }})
	}
	r := newRig(t, keyed)
	r.expect(created(1, csv("a,1")), `{"id":"a","v":"1"}`)
	equal(t, "this version of it was already published", r.expect(gone(1)).Skipped)
	r.refuse(gone(2), true, "does not exist")
	if res := newRig(t, snapshots).expect(gone(2)); res.Skipped == "" {
		t.Error("a replaced snapshot was not skipped")
	}
}

func TestEmptyFilesDeleteNothing(t *testing.T) {
	r := newRig(t, snapshots)
	r.expect(csv("a,1"), `{"id":"a","v":"1"}`)
	for _, content := range []string{"", "\r\n \n", "\ufeff"} {
		equal(t, "it is empty", r.expect(file("rows.csv", content)).Skipped)
	}
}

func TestUnreadableFilePublishesNothing(t *testing.T) {
	r := newRig(t, keyed)
	r.refuse(file("a.json", "["+strings.Repeat(`{"id":1},`, 100_000)), true, "a.json")
	r.refuse(recordpub.Reader("a.csv", io.MultiReader(strings.NewReader("id\n1\n"), iotest.ErrReader(errInjected))), false, "injected")

	r.refuse(recordpub.Reader("a.csv", iotest.ErrReader(fmt.Errorf("reset: %w", io.EOF))), false, "reset")

	// A checksum that fails at the end outranks the malformed text before it.
	garbled := recordpub.Source{Name: "a.json", Open: func(context.Context) (*recordpub.Content, error) {
		body := io.MultiReader(strings.NewReader("[{\xff"+strings.Repeat(" ", 20<<20)), iotest.ErrReader(errInjected))
		return &recordpub.Content{ReadCloser: io.NopCloser(body)}, nil
	}}
	r.refuse(garbled, false, "injected")
}

func TestChangesPastTheBudget(t *testing.T) {
	const rows = 120_000 // More than one block of the second reading.
	day1, day2 := numbered(rows, always("one")), numbered(rows, func(id int) string { return []string{"one", "two"}[id%2] })
	for _, once := range []bool{false, true} {
		r := newRig(t, keyed)
		r.Shrink(50_000, 0)
		if _, err := r.Baseline(t.Context(), day1); err != nil {
			t.Fatal(err)
		}
		opens, src := 0, day2
		src.Once = once
		src.Open = func(ctx context.Context) (*recordpub.Content, error) {
			opens++
			return day2.Open(ctx)
		}
		var want []string
		for id := 1; id < rows; id += 2 {
			want = append(want, fmt.Sprintf(`{"id":"k%d","v":"two"}`, id))
		}
		if _, err := r.Run(t.Context(), src); err != nil || !slices.Equal(want, r.sink.take()) {
			t.Errorf("once %t: wrong messages, or %v", once, err)
		}
		equal(t, map[bool]int{false: 2, true: 1}[once], opens)
	}
}

func TestFileThatChangesBetweenReadings(t *testing.T) {
	for _, second := range []recordpub.Source{csv("a,2"), csv(), csv("a,1", "b,1")} {
		r := newRig(t, keyed)
		r.Shrink(1, 0)
		next := csv("a,1")
		r.refuse(recordpub.Source{Name: "rows.csv", Open: func(ctx context.Context) (*recordpub.Content, error) {
			defer func() { next = second }()
			return next.Open(ctx)
		}}, false, "changed while")
		r.expect(csv("a,1"), `{"id":"a","v":"1"}`)
	}
}

func TestDryRunChangesNothing(t *testing.T) {
	r := newRig(t, snapshots)
	if _, err := r.DryRun(t.Context(), csv("a,1")); err != nil || len(storedKeys(t, r.store)) > 0 {
		t.Fatalf("a first dry run stored %q, %v", storedKeys(t, r.store), err)
	}
	r.expect(csv("z,1"), `{"id":"z","v":"1"}`)
	before := dump(t, r.store)
	res, err := r.DryRun(t.Context(), numbered(5, always("1")))
	if err != nil {
		t.Fatal(err)
	}
	equal(t, before, dump(t, r.store))
	equal(t, nil, r.sink.take())
	equal(t, []string{`{"id":"k0","v":"1"}`, `{"id":"k1","v":"1"}`, `{"id":"k2","v":"1"}`, `{"id":"z","_deleted":true}`}, (&recorder{messages: res.Sample}).take())
	res.Sample = nil
	equal(t, &recordpub.Result{Read: 5, New: 5, Deleted: 1, Published: 6, Messages: 6}, res, ignoreRun)
}

func TestBaselineAndFullLoad(t *testing.T) {
	r := newRig(t, keyed)
	if _, err := r.Baseline(t.Context(), csv("a,1", "b,1")); err != nil {
		t.Fatal(err)
	}
	r.expect(csv("a,1", "b,2"), `{"id":"b","v":"2"}`)
	for range 2 {
		r.with(keyed+"\nfull_load: true").expect(csv("a,1", "b,3"), `{"id":"a","v":"1"}`, `{"id":"b","v":"3"}`)
	}
	r.expect(csv("a,1", "b,3"))
}

func TestLedgerBelongsToOneNameAndDestination(t *testing.T) {
	r := newRig(t, keyed)
	lines := newPublisher(t, keyed, recordpub.WriterSink("lines", io.Discard), recordpub.Options{Store: r.store})
	if _, err := lines.Run(t.Context(), csv("a,1")); err != nil {
		t.Fatal(err)
	}
	r.expect(csv("a,1"), `{"id":"a","v":"1"}`)
	r.with("state: {property: id, name: other}").expect(csv("a,1"), `{"id":"a","v":"1"}`)
}

// A load that is killed after a fifth of its publishing, again and again, has
// only its progress commits to go by.
func TestInterruptedLoadFinishes(t *testing.T) {
	const rows = 20_000
	for name, config := range map[string]string{
		"bare":      keyed,
		"batched":   keyed + "\ntopic: {batch_size: 20, batch_settings: {max_messages: 10}}",
		"full load": keyed + "\nfull_load: true",
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store, src := newRig(t, config).store, numbered(rows, always("1"))
				sent, seen := 0, map[string]bool{}
				for attempt, err := 1, errInjected; err != nil; attempt++ {
					if attempt > 10 {
						t.Fatalf("still not finished: %v", err)
					}
					p, limit := &process{store: store, lazy: true, kind: diesBefore, at: 1 << 30}, sent+rows/5
					p.deliver = func(m *envelope.Message) {
						batch, _ := recordpub.Decode[struct{ ID string }](m)
						for _, r := range batch.Records {
							sent, seen[r.ID] = sent+1, true
						}
						time.Sleep(time.Millisecond)
						if sent >= limit {
							p.mu.Lock()
							p.at = 0
							p.mu.Unlock()
						}
					}
					_, err = newPublisher(t, config, p, recordpub.Options{Store: p}).Run(t.Context(), src)
				}
				t.Logf("sent %.2f times the records", float64(sent)/rows)
				if len(seen) != rows || sent >= rows*3/2 {
					t.Errorf("sent %d records, %d of them distinct, for %d rows", sent, len(seen), rows)
				}
			})
		})
	}
}

func TestRunsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, keyed)
		slow := newPublisher(t, keyed, recordpub.SinkFunc("test", func(context.Context, *envelope.Message) error {
			time.Sleep(time.Hour) // Far longer than a lease that is not renewed.
			return nil
		}), recordpub.Options{Store: r.store})
		done := make(chan error)
		go func() {
			_, err := slow.Run(t.Context(), csv("a,1"))
			done <- err
		}()
		synctest.Wait()

		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		if _, err := r.Run(ctx, csv("a,2")); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a run that could not get the ledger gave %v", err)
		}
		r.expect(csv("a,1", "b,1"), `{"id":"b","v":"1"}`)
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
}

func TestSharesPublishEachChangeOnce(t *testing.T) {
	for _, config := range []string{snapshots, "", "topic: {ordering_key: '${v}'}"} {
		r := newRig(t, config)
		runAll := func(src recordpub.Source) (bodies []string) {
			for i := range 4 {
				task := newPublisher(t, config, r.sink, recordpub.Options{Store: r.store, Share: recordpub.Share{Index: i, Count: 4}})
				if res, err := task.Run(t.Context(), src); err != nil || res.Read < 150 || res.Read > 350 {
					t.Errorf("%q: task %d read %d, %v", config, i, res.Read, err)
				}
			}
			return slices.Sorted(slices.Values(r.sink.take()))
		}
		bodies := runAll(numbered(1000, func(id int) string { return fmt.Sprint(id / 2) }))
		if len(bodies) != 1000 || len(slices.Compact(bodies)) != 1000 {
			t.Errorf("%q: the tasks published %d records", config, len(bodies))
		}
		if config == snapshots {
			equal(t, []string{`{"id":"k998","_deleted":true}`, `{"id":"k999","_deleted":true}`}, runAll(numbered(998, func(id int) string { return fmt.Sprint(id / 2) })))
			r.refuse(csv("a,1"), false, "task count of 4, which is now 1…state.rebuild")
		}
	}
}
