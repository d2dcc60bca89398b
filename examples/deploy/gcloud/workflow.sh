#!/usr/bin/env bash
# Starts an existing Cloud Run job for each message, through Eventarc and a workflow.
: "${TOPIC:?set it to the existing topic}"
: "${JOB:?set it to the existing job}"
source "$(dirname "$0")/common.sh"

create_delivery
create_starter "$JOB"
gcloud workflows deploy "$NAME-start-job" --location="$REGION" --service-account="$starter" \
	--source="$(dirname "$0")/../trigger/workflow.yaml" \
	--set-env-vars="JOB=projects/$PROJECT_ID/locations/$REGION/jobs/$JOB,DEAD_LETTER_TOPIC=projects/$PROJECT_ID/topics/$dead_letters"
gcloud projects add-iam-policy-binding "$PROJECT_ID" --condition=None \
	--member="serviceAccount:$invoker" --role=roles/workflows.invoker
gcloud eventarc triggers create "$NAME" --location="$REGION" --service-account="$invoker" \
	--event-filters=type=google.cloud.pubsub.topic.v1.messagePublished --transport-topic="$TOPIC" \
	--destination-workflow="$NAME-start-job" --destination-workflow-location="$REGION"
