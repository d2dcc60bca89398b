#!/usr/bin/env bash
# Starts a job on a schedule, through an adapter deployed with FIXED_JOB=false.
#
#   SCHEDULE='0 6 * * *' JOB_ARGS='["--regions","north,south"]' schedule.sh
set -euo pipefail
: "${PROJECT_ID:?set it to the project}"
: "${REGION:?set it to the region}"
: "${NAME:?set it to a name for the schedule}"
: "${TOPIC:?set it to the topic that the adapter reads}"
: "${JOB:?set it to the job}"
: "${SCHEDULE:?set it to a cron expression}"

# gcloud splits --attributes at every comma, those inside job_args included,
# unless the value opens with ^DELIMITER^. A line break is a delimiter that no
# JSON string can hold, and any between the strings may become a space.
nl=$'\n'
attributes="^$nl^job_name=$JOB"
if [[ -n ${JOB_ARGS:-} ]]; then
	attributes+="${nl}job_args=${JOB_ARGS//$nl/ }"
fi

gcloud scheduler jobs create pubsub "$NAME" --project="$PROJECT_ID" --location="$REGION" \
	--schedule="$SCHEDULE" --time-zone="${TIME_ZONE:-Etc/UTC}" --topic="$TOPIC" --attributes="$attributes"
