package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"sync"
	"testing"

	"cloud.google.com/go/pubsub/v2"
	gcs "cloud.google.com/go/storage"

	"github.com/runbridge/runbridge/dispatch/dispatchtest"
	"github.com/runbridge/runbridge/dispatch/localrun"
	"github.com/runbridge/runbridge/envelope"
	"github.com/runbridge/runbridge/envelope/envelopetest"
)

// startJob returns a Cloud Run server with one job, and the settings of a
// service that can start it.
func startJob(t *testing.T, name string, template localrun.Options) (*dispatchtest.CloudRun, []string) {
	t.Helper()
	cloudRun, err := dispatchtest.NewCloudRun(dispatchtest.Job{
		Name: "projects/p/locations/europe-west1/jobs/" + name, Command: []string{filepath.Join(bin, name)}, Template: template,
	})
	check(t, err)
	t.Cleanup(func() { _ = cloudRun.Close() })
	addr, err := cloudRun.Listen()
	check(t, err)
	return cloudRun, []string{"PROJECT_ID=p", "DEFAULT_REGION=europe-west1", "RUN_EMULATOR_HOST=" + addr}
}

// jobOutput feeds a consumer with the lines that examples/job prints.
type jobOutput struct {
	t *testing.T
	c *consumer
}

func (o jobOutput) Write(lines []byte) (int, error) {
	for line := range bytes.Lines(lines) {
		var m envelope.Message
		if err := json.Unmarshal(line, &m); err != nil {
			o.t.Errorf("the job printed %q: %v", line, err)
		}
		o.c.take(o.t, m.Data, m.Attributes)
	}
	return len(lines), nil
}

func TestFileReachesAJobThroughTheEmulator(t *testing.T) {
	addr, client := emulator(t)
	c := newConsumer()
	cloudRun, env := startJob(t, "job", localrun.Options{Stdout: jobOutput{t, c}})
	subscribe(t, client, serve(t, "service", env...))

	config := write(t, "c.yaml", `
topic: {id: records, project_id: p, subject: rows, batch_size: 100, attributes: {job_name: job}}
state: {property: id, deletes: true}`)
	state, rows := t.TempDir(), newTable(250, "één")
	for _, changes := range []int{250, 3} {
		run(t, 0, command(t, []string{"PUBSUB_EMULATOR_HOST=" + addr}, "publish", "-config", config, "-state", state, write(t, "a.csv", rows.csv())))
		c.expect(t, changes, rows)
		maps.Copy(rows, table{"k7": "changed", "extra": "new"})
		delete(rows, "k9")
	}
	check(t, cloudRun.Wait())
	equal(t, 3+2, len(cloudRun.Executions()))
}

func TestBucketToTopicThroughAJobOfFourTasks(t *testing.T) {
	storage, server, c := newStorage(t), newPubSub(t), newConsumer()
	cloudRun, env := startJob(t, "publish", localrun.Options{
		Args:   []string{"-config", write(t, "c.yaml", snapshots), "-state", "gs://exports/state"},
		Env:    command(t, []string{"PUBSUB_EMULATOR_HOST=" + server.Addr, "STORAGE_EMULATOR_HOST=" + storage.Addr}, "publish").Env,
		Stderr: t.Output(),
	})
	routes := write(t, "routes.yaml", "routes: [{job: publish, when: {eventType: OBJECT_FINALIZE}, tasks: 4}]")
	subscription := &dispatchtest.Subscription{URL: serve(t, "service", append(env, "ROUTES="+routes)...)}
	notify := func(e *envelope.ObjectEvent) {
		if delivery, err := subscription.Push(t.Context(), e.Message()); err != nil || !delivery.Acked {
			t.Fatalf("got %+v, %v", delivery, err)
		}
		check(t, cloudRun.Wait())
		c.drain(t, server)
	}

	rows := newTable(2000, "1")
	for _, changes := range []int{2000, 2} {
		e := upload(t, storage, "in/people.csv", rows.csv())
		notify(e)
		notify(e) // A bucket may announce one change under two message ids.
		c.expect(t, changes, rows)
		rows["k1"] = "2"
		delete(rows, "k2")
	}
	equal(t, 2, len(cloudRun.Executions()))
}

func TestFunction(t *testing.T) {
	addr, client := emulator(t)
	storage, c := newStorage(t), newConsumer()
	config := write(t, "c.yaml", "topic: {id: records, project_id: p, subject: rows, batch_size: 10}\nstate: {type: gcs, bucket: exports, property: id}")
	env := []string{"LOCAL_ONLY=true", "CONFIG=" + config, "PUBSUB_EMULATOR_HOST=" + addr, "STORAGE_EMULATOR_HOST=" + storage.Addr}
	cloudEvent, background := serve(t, "cmd", env...), serve(t, "cmd", append(env, "FUNCTION_TARGET=PublishFileBackground")...)
	post := func(status int, url string, form envelopetest.Form, e *envelope.ObjectEvent) {
		t.Helper()
		req, err := envelopetest.NewObjectRequest(t.Context(), url, e, form)
		check(t, err)
		resp, err := http.DefaultClient.Do(req)
		check(t, err)
		check(t, resp.Body.Close())
		equal(t, status, resp.StatusCode)
	}

	// With no topic yet, the failure is worth a retry.
	rows := newTable(25, "1")
	first := upload(t, storage, "a.csv", rows.csv())
	post(http.StatusInternalServerError, cloudEvent, envelopetest.BinaryEvent, first)
	post(http.StatusInternalServerError, background, envelopetest.LegacyEvent, first)

	subscriber := subscribe(t, client, "")
	var receiving sync.WaitGroup
	t.Cleanup(receiving.Wait)
	receiving.Go(func() {
		_ = subscriber.Receive(t.Context(), func(_ context.Context, m *pubsub.Message) {
			c.take(t, m.Data, m.Attributes)
			m.Ack()
		})
	})
	post(http.StatusOK, cloudEvent, envelopetest.BinaryEvent, first)
	c.expect(t, 25, rows)

	for i, delivery := range []struct {
		url  string
		form envelopetest.Form
	}{
		{background, envelopetest.LegacyEvent}, {background, envelopetest.BinaryEvent},
		{cloudEvent, envelopetest.StructuredEvent}, {cloudEvent, envelopetest.LegacyEvent}, {cloudEvent, envelopetest.Push},
	} {
		// None of these publishes anything, or comes back.
		post(http.StatusOK, delivery.url, delivery.form, first)
		post(http.StatusOK, delivery.url, delivery.form, upload(t, storage, "broken.json", `[{"id":"x"},{`))
		own, err := storage.Client.Bucket("exports").Objects(t.Context(), &gcs.Query{Prefix: "runbridge-ledger/"}).Next()
		check(t, err)
		post(http.StatusOK, delivery.url, delivery.form, &envelope.ObjectEvent{
			Kind: envelope.ObjectFinalized, Bucket: "exports", Name: own.Name, Generation: own.Generation, Size: 1, Time: first.Time,
		})

		rows["k1"] = fmt.Sprint("day ", i)
		post(http.StatusOK, delivery.url, delivery.form, upload(t, storage, "a.csv", rows.csv()))
		c.expect(t, 1, rows)
	}
}
