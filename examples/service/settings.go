package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/runbridge/runbridge/dispatch"
)

const usage = `usage: service

Starts a Cloud Run job for each Pub/Sub message sent to POST /, and answers
GET /health. Its settings are environment variables:

  PORT               port to listen on (8080)
  PROJECT_ID         project of the jobs (required)
  DEFAULT_REGION     their region, unless a route or job_region says otherwise
  JOB_NAME           start this job for every message, whatever its attributes
  ROUTES             YAML file of the jobs that messages may start
  ACK_DEADLINE       the subscription's, in seconds or as 2m (10)
  STATE_URL          claims that instances share: datastore://project/Kind,
                     gs://bucket/prefix or a folder (this instance's memory)
  PAYLOAD_URL        where large messages and batches go: gs://bucket/prefix or
                     a folder
  DEAD_LETTER_TOPIC  id or full name of the topic that keeps rejected messages
  ON_REJECT          drop: with no topic, acknowledge and lose rejected messages
  RUNS_PER_MINUTE    this instance's share of the quota; 0 is no pacing (180)
  OIDC_AUDIENCE      with OIDC_EMAIL, verify push tokens in the service itself
  OIDC_EMAIL         the subscription's service account

For development:

  RUN_EMULATOR_HOST  host:port of a stand-in for the Cloud Run API
  JOB_COMMAND        run this program as the job; words are split at spaces
`

type settings struct {
	jobs    dispatch.JobsConfig
	handler dispatch.Options

	stateURL, payloadURL, deadLetterTopic string
	oidcAudience, oidcEmail               string
	runEmulator                           string
	command                               []string
}

var validTopic = regexp.MustCompile(`^(projects/[^/]+/topics/)?[a-zA-Z][\w.~+%-]*$`).MatchString

func readSettings() (*settings, error) {
	get := func(name string) string { return strings.TrimSpace(os.Getenv(name)) }
	s := &settings{
		jobs:            dispatch.JobsConfig{Project: get("PROJECT_ID"), Region: get("DEFAULT_REGION"), Job: get("JOB_NAME")},
		handler:         dispatch.Options{Drop: get("ON_REJECT") == "drop"},
		stateURL:        get("STATE_URL"),
		payloadURL:      get("PAYLOAD_URL"),
		deadLetterTopic: get("DEAD_LETTER_TOPIC"),
		oidcAudience:    get("OIDC_AUDIENCE"),
		oidcEmail:       get("OIDC_EMAIL"),
		runEmulator:     get("RUN_EMULATOR_HOST"),
		command:         strings.Fields(get("JOB_COMMAND")),
	}
	if len(s.command) > 0 { // A local process is in no project or region.
		s.jobs.Project, s.jobs.Region = cmp.Or(s.jobs.Project, "local"), cmp.Or(s.jobs.Region, "local")
	}
	switch {
	case s.jobs.Project == "":
		return nil, errors.New("PROJECT_ID is required")
	case s.jobs.Job != "" && s.jobs.Region == "" && get("ROUTES") == "":
		return nil, errors.New("JOB_NAME needs DEFAULT_REGION")
	case get("ON_REJECT") != "" && !s.handler.Drop:
		return nil, fmt.Errorf("ON_REJECT is %q: it can only be drop", get("ON_REJECT"))
	case s.deadLetterTopic != "" && !validTopic(s.deadLetterTopic):
		return nil, fmt.Errorf("DEAD_LETTER_TOPIC is %q, not a topic's id or projects/P/topics/T", s.deadLetterTopic)
	case (s.oidcAudience == "") != (s.oidcEmail == ""):
		return nil, errors.New("OIDC_AUDIENCE and OIDC_EMAIL go together")
	case len(s.command) > 0 && s.runEmulator != "":
		return nil, errors.New("set JOB_COMMAND or RUN_EMULATOR_HOST, not both")
	case len(s.command) == 0 && s.runEmulator == "" && s.payloadURL != "" && !strings.Contains(s.payloadURL, ":") && !path.IsAbs(s.payloadURL):
		// A bucket's bare name would be a folder that only this instance can read.
		return nil, fmt.Errorf("PAYLOAD_URL is %q: give gs://bucket/prefix, or the absolute path of a volume that the job mounts too", s.payloadURL)
	}

	var err error
	if s.handler.AckDeadline, err = dispatch.ParseDuration(cmp.Or(get("ACK_DEADLINE"), "0")); err != nil {
		return nil, fmt.Errorf("ACK_DEADLINE: %w", err)
	}
	if s.handler.AckDeadline > 10*time.Minute {
		return nil, fmt.Errorf("ACK_DEADLINE is %v, but a subscription's is at most 600 seconds", s.handler.AckDeadline)
	}
	if runs := get("RUNS_PER_MINUTE"); runs != "" {
		if s.jobs.RunsPerMinute, err = strconv.Atoi(runs); err != nil || s.jobs.RunsPerMinute < 0 {
			return nil, fmt.Errorf("RUNS_PER_MINUTE is %q, not a whole number", runs)
		}
		s.jobs.Unpaced = s.jobs.RunsPerMinute == 0
	}
	if file := get("ROUTES"); file != "" {
		text, err := os.ReadFile(file)
		if err == nil {
			s.jobs.Routes, err = dispatch.ParseRoutes(text)
		}
		if err != nil {
			return nil, fmt.Errorf("ROUTES (%s): %w", file, err)
		}
	}
	return s, nil
}
