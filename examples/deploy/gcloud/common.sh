# Settings and steps that the other scripts share. They create resources and
# stop at the first that exists; to change a deployment, use the modules.
set -euo pipefail

: "${PROJECT_ID:?set it to the project}"
: "${REGION:?set it to the region}"
: "${NAME:?set it to a prefix for the names of new resources}"

export CLOUDSDK_CORE_PROJECT=$PROJECT_ID

project_number=$(gcloud projects describe "$PROJECT_ID" --format='value(projectNumber)')
pubsub_agent=serviceAccount:service-$project_number@gcp-sa-pubsub.iam.gserviceaccount.com
dead_letters=$NAME-dead-letters

# account ID prints the address of a service account.
account() { echo "$1@$PROJECT_ID.iam.gserviceaccount.com"; }

invoker=$(account "$NAME-invoker")
starter=$(account "$NAME-starter")

# create_account ID makes a service account, and waits until it can be granted a role.
create_account() {
	gcloud iam service-accounts create "$1"
	sleep 60
}

# create_bucket BUCKET ACCOUNT ROLE [FLAG...] makes a private bucket, and gives one account a role on it.
create_bucket() {
	gcloud storage buckets create "gs://$1" --location="$REGION" \
		--uniform-bucket-level-access --public-access-prevention "${@:4}"
	gcloud storage buckets add-iam-policy-binding "gs://$1" \
		--member="serviceAccount:$2" --role="$3"
}

# create_delivery makes what every path needs: the dead letters, and the
# identity that messages are delivered with.
create_delivery() {
	gcloud pubsub topics create "$dead_letters"
	gcloud pubsub subscriptions create "$dead_letters" --topic="$dead_letters" \
		--ack-deadline=60 --message-retention-duration=31d --expiration-period=never
	create_account "$NAME-invoker"
	gcloud iam service-accounts add-iam-policy-binding "$invoker" \
		--member="$pubsub_agent" --role=roles/iam.serviceAccountTokenCreator
}

# create_starter JOB makes the identity that starts the job and keeps rejects.
create_starter() {
	create_account "$NAME-starter"
	gcloud run jobs add-iam-policy-binding "$1" --region="$REGION" \
		--member="serviceAccount:$starter" --role=roles/run.jobsExecutorWithOverrides
	gcloud pubsub topics add-iam-policy-binding "$dead_letters" \
		--member="serviceAccount:$starter" --role=roles/pubsub.publisher
}

# push TOPIC SERVICE PATH ACK_SECONDS ATTEMPTS subscribes a service to a topic.
push() {
	local url=https://$2-$project_number.$REGION.run.app
	gcloud run services add-iam-policy-binding "$2" --region="$REGION" \
		--member="serviceAccount:$invoker" --role=roles/run.invoker
	gcloud pubsub topics add-iam-policy-binding "$dead_letters" \
		--member="$pubsub_agent" --role=roles/pubsub.publisher
	gcloud pubsub subscriptions create "$NAME-push" --topic="$1" \
		--push-endpoint="$url$3" --push-auth-service-account="$invoker" --push-auth-token-audience="$url" \
		--ack-deadline="$4" --min-retry-delay=10s --max-retry-delay=600s --expiration-period=never \
		--dead-letter-topic="$dead_letters" --max-delivery-attempts="$5"
	gcloud pubsub subscriptions add-iam-policy-binding "$NAME-push" \
		--member="$pubsub_agent" --role=roles/pubsub.subscriber
}
