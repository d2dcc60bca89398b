// Local runs the whole chain on this machine, with no account:
//
//	file in a bucket -> changed records -> Pub/Sub -> push -> service -> job
//
// Google's real clients talk to in-process servers, and each execution of the
// job is a child process.
package main

import (
	"context"
	"embed"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path"
	_ "time/tzdata" // for the datetime conversion's timezone

	"github.com/runbridge/runbridge/recordpub"
)

const usage = `usage: local [-config F] [FILE...]

Carries each FILE in turn through a bucket, the publisher, Pub/Sub and the job
adapter to a job, all on this machine. With no FILE it runs two days of a sample.
The config's state is kept in memory, and its topic is a local one.

`

// plainConfig is for files that come with none.
const plainConfig = "topic: {subject: rows, batch_size: 100}"

//go:embed sample
var sample embed.FS

func main() {
	isJob := flag.Bool("job", false, "be the job: print the records of the message in PUBSUB_*")
	config := flag.String("config", "", "the publisher's YAML config `file`")
	flag.Usage = func() {
		fmt.Fprint(os.Stderr, usage)
		flag.PrintDefaults()
	}
	flag.Parse()

	var err error
	if *isJob {
		err = job(context.Background())
	} else {
		err = run(context.Background(), *config, flag.Args())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "local:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, config string, files []string) (err error) {
	text, open, isSample := []byte(plainConfig), func(name string) (fs.File, error) { return os.Open(name) }, len(files) == 0
	if isSample {
		files = []string{"day1.csv", "day2.csv"}
		open = func(name string) (fs.File, error) { return sample.Open(path.Join("sample", name)) }
		text, err = sample.ReadFile("sample/config.yaml")
	}
	if config != "" {
		text, err = os.ReadFile(config)
	}
	if err != nil {
		return err
	}
	cfg, err := recordpub.ParseConfig(text)
	if err != nil {
		return fmt.Errorf("%s: %w", config, err)
	}

	var c chain
	defer func() { err = errors.Join(err, c.close()) }()
	if err := c.start(cfg); err != nil {
		return err
	}
	for _, name := range files {
		f, openErr := open(name)
		if openErr != nil {
			return errors.Join(err, openErr)
		}
		fmt.Printf("== %s\n", name)
		err = errors.Join(err, c.carry(ctx, recordpub.File(name).Name, f), f.Close())
	}
	if err != nil || !isSample || c.last == nil {
		return err
	}
	fmt.Println("== Pub/Sub delivers the last message again")
	return c.push(ctx, c.last)
}
