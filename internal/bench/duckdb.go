package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// duckDB gives DuckDB its best chance: it is told every column's type, and
// need neither keep the file's order nor make batches.
func duckDB(t *trial) (*runner, error) {
	program, err := exec.LookPath("duckdb")
	if err != nil {
		return nil, errAbsent
	}
	var fields, names []string
	for _, c := range t.columns.outputs("") {
		fields, names = append(fields, c.sql+" AS "+c.to), append(names, c.to)
	}
	with := func(database, script string) command {
		return func(in, out string) ([]string, error) {
			source := fmt.Sprintf(t.encoding.duckdb, "'"+strings.ReplaceAll(in, "'", "''")+"'", t.columns.duckColumns())
			sql := strings.NewReplacer(
				"$threads", fmt.Sprint(runtime.GOMAXPROCS(0)),
				"$records", "SELECT "+strings.Join(fields, ", ")+" FROM "+source,
				"$fingerprint", "hash("+strings.Join(names, ", ")+") AS fingerprint",
				"$output", "'sink' (FORMAT json, USE_TMP_FILE false)",
			).Replace(sqlSettings + script)
			// A COPY that fails deletes its target, which must not be the null device itself.
			sink := filepath.Join(t.dir, "sink")
			return []string{program, "-bail", "-init", os.DevNull, database, "-c", sql}, errors.Join(os.RemoveAll(sink), os.Symlink(out, sink))
		}
	}
	if t.state == stateless {
		return t.process(nil, with(":memory:", "COPY ($records) TO $output;"), false)
	}
	script := sqlChanges
	if t.deletes {
		script = sqlChangesAndDeletes
	}
	return t.process(with("state/ledger.db", sqlFirstDay), with("state/ledger.db", script), false)
}

const (
	sqlSettings = `
		SET threads = $threads;
		SET preserve_insertion_order = false;
		SET autoinstall_known_extensions = false;
		SET autoload_known_extensions = false;`

	sqlFirstDay = `CREATE TABLE sent AS SELECT id, $fingerprint FROM ($records);`

	sqlChanges = `
		CREATE TEMP TABLE delta AS FROM (SELECT *, $fingerprint FROM ($records)) ANTI JOIN sent USING (id, fingerprint);
		COPY (SELECT * EXCLUDE fingerprint FROM delta) TO $output;
		BEGIN;
		DELETE FROM sent USING delta WHERE sent.id = delta.id;
		INSERT INTO sent SELECT id, fingerprint FROM delta;
		COMMIT;`

	// One outer join finds both kinds of change in one reading of the file.
	sqlChangesAndDeletes = `
		CREATE TEMP TABLE delta AS
			SELECT today.*, sent.id AS known FROM (SELECT *, $fingerprint FROM ($records)) today FULL JOIN sent ON today.id = sent.id
			WHERE today.fingerprint IS DISTINCT FROM sent.fingerprint;
		COPY (
			SELECT to_json(kept) FROM (SELECT * EXCLUDE (fingerprint, known) FROM delta WHERE id IS NOT NULL) kept
			UNION ALL SELECT json_object('id', known, '_deleted', true) FROM delta WHERE id IS NULL
		) TO 'sink' (FORMAT csv, HEADER false, QUOTE '', ESCAPE '', USE_TMP_FILE false);
		BEGIN;
		DELETE FROM sent USING delta WHERE sent.id = delta.known;
		INSERT INTO sent SELECT id, fingerprint FROM delta WHERE id IS NOT NULL;
		COMMIT;`
)

// duckColumns returns the columns argument of a DuckDB reader.
func (cols columns) duckColumns() string { return "{" + cols.duckTypes("%s: '%s'") + "}" }

func (cols columns) duckTypes(layout string) string {
	var list []string
	for _, c := range cols {
		if c.subfields != nil {
			c.sqlType = "STRUCT(" + c.subfields.duckTypes("%s %s") + ")"
		}
		list = append(list, fmt.Sprintf(layout, c.from, cmp.Or(c.sqlType, "VARCHAR")))
	}
	return strings.Join(list, ", ")
}
