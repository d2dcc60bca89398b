#!/usr/bin/env bash
# Pushes a topic's messages to an existing Cloud Run service.
: "${TOPIC:?set it to the existing topic}"
: "${SERVICE:?set it to the existing service}"
source "$(dirname "$0")/common.sh"

create_delivery
push "$TOPIC" "$SERVICE" "${SERVICE_PATH:-/}" 120 20
