#!/usr/bin/env bash
# Starts an existing Cloud Run job for each message, through examples/service.
#
# With FIXED_JOB=false a message names the job in job_name and may set job_args.
# With JOB_ACCOUNT, the address that the job runs as, large messages go to a
# bucket that the job may read.
: "${TOPIC:?set it to the existing topic}"
: "${JOB:?set it to the existing job}"
: "${IMAGE:?set it to the image of examples/service}"
source "$(dirname "$0")/common.sh"

ack_seconds=120

# create_expiring_bucket BUCKET DAYS ROLE
create_expiring_bucket() {
	local rules
	rules=$(mktemp)
	printf '{"rule":[{"action":{"type":"Delete"},"condition":{"age":%d}}]}' "$2" >"$rules"
	create_bucket "$1" "$starter" "$3" --soft-delete-duration=0 --lifecycle-file="$rules"
	rm "$rules"
}

create_delivery
create_starter "$JOB"
# After an ambiguous start the adapter looks for the execution it may have made.
gcloud run jobs add-iam-policy-binding "$JOB" --region="$REGION" \
	--member="serviceAccount:$starter" --role=roles/run.viewer
create_expiring_bucket "$PROJECT_ID-$NAME-claims" 3 roles/storage.objectUser

settings="PROJECT_ID=$PROJECT_ID,DEFAULT_REGION=$REGION,ACK_DEADLINE=${ack_seconds}s"
settings+=",DEAD_LETTER_TOPIC=$dead_letters,STATE_URL=gs://$PROJECT_ID-$NAME-claims/claims"
if [[ ${FIXED_JOB:-true} != false ]]; then
	settings+=",JOB_NAME=$JOB"
fi
if [[ -n ${JOB_ACCOUNT:-} ]]; then
	create_expiring_bucket "$PROJECT_ID-$NAME-payloads" 30 roles/storage.objectCreator
	gcloud storage buckets add-iam-policy-binding "gs://$PROJECT_ID-$NAME-payloads" \
		--member="serviceAccount:$JOB_ACCOUNT" --role=roles/storage.objectViewer
	settings+=",PAYLOAD_URL=gs://$PROJECT_ID-$NAME-payloads/payloads"
fi

gcloud run deploy "$NAME-adapter" --image="$IMAGE" --region="$REGION" \
	--service-account="$starter" --no-allow-unauthenticated --ingress=internal \
	--max-instances=1 --concurrency=80 --cpu=1 --memory=1Gi --timeout=$((ack_seconds + 60)) \
	--set-env-vars="$settings"
push "$TOPIC" "$NAME-adapter" / "$ack_seconds" 20
