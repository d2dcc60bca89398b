#!/usr/bin/env bash
# Publishes the changed records of each file that arrives in a bucket.
#
# With STATE_BUCKET the ledger goes to a new bucket of that name, whatever the
# config says. Leave it unset only if the config has no state section, or with
# DATASTORE=true if its state.type is datastore.
: "${BUCKET:?set it to the existing bucket that files arrive in}"
: "${CONFIG:?set it to the path of config.yaml}"
: "${TOPIC:?set it to the existing topic that the config names}"
: "${IMAGE:?set it to the image of examples/function/cmd}"
source "$(dirname "$0")/common.sh"

publisher=$(account "$NAME-records")
settings="FUNCTION_TARGET=PublishFile,CONFIG=/config/config.yaml,GOOGLE_CLOUD_PROJECT=$PROJECT_ID"

create_account "$NAME-records"
gcloud storage buckets add-iam-policy-binding "gs://$BUCKET" \
	--member="serviceAccount:$publisher" --role=roles/storage.objectViewer
gcloud pubsub topics add-iam-policy-binding "$TOPIC" \
	--member="serviceAccount:$publisher" --role=roles/pubsub.publisher
gcloud secrets create "$NAME-config" --replication-policy=automatic --data-file="$CONFIG"
gcloud secrets add-iam-policy-binding "$NAME-config" \
	--member="serviceAccount:$publisher" --role=roles/secretmanager.secretAccessor

if [[ -n ${STATE_BUCKET:-} ]]; then
	# Never give this bucket a lifecycle rule: old objects are still part of the ledger.
	create_bucket "$STATE_BUCKET" "$publisher" roles/storage.objectUser
	settings+=",STATE_URL=gs://$STATE_BUCKET/ledger"
elif [[ ${DATASTORE:-} == true ]]; then
	gcloud projects add-iam-policy-binding "$PROJECT_ID" --condition=None \
		--member="serviceAccount:$publisher" --role=roles/datastore.user
fi

gcloud run deploy "$NAME" --image="$IMAGE" --region="$REGION" \
	--service-account="$publisher" --no-allow-unauthenticated --ingress=internal \
	--max-instances=3 --concurrency=1 --cpu=2 --memory=1Gi --timeout=600 \
	--set-secrets="/config/config.yaml=$NAME-config:1" --set-env-vars="$settings"

create_delivery
gcloud pubsub topics create "$NAME-files"
push "$NAME-files" "$NAME" "/projects/$PROJECT_ID/topics/$NAME-files" 600 100
# This also lets Cloud Storage's agent publish to the topic.
gcloud storage buckets notifications create "gs://$BUCKET" --topic="$NAME-files" \
	--event-types=OBJECT_FINALIZE --payload-format=json
