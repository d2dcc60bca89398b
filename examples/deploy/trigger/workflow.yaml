# Starts the job named by JOB for one Pub/Sub event. Eventarc never repeats a
# failed execution, so a message whose job did not start is published to
# DEAD_LETTER_TOPIC before the execution fails.
main:
  params: [event]
  steps:
    - read_message:
        assign:
          - message: ${event.data.message}
          - no_attributes: {}
          # Either key is absent when the message has nothing to put in it.
          - data: ${default(map.get(message, "data"), "")}
          - attributes: ${default(map.get(message, "attributes"), no_attributes)}
    - start_or_keep:
        try:
          steps:
            - start:
                try:
                  # Unlike the connector, a plain request neither waits for the
                  # job nor needs the right to read its operation.
                  call: http.post
                  args:
                    url: ${"https://run.googleapis.com/v2/" + sys.get_env("JOB") + ":run"}
                    auth:
                      type: OAuth2
                    body:
                      overrides:
                        containerOverrides:
                          - env:
                              - name: PUBSUB_MESSAGE
                                value: ${data}
                              - name: PUBSUB_ATTRIBUTES
                                value: ${json.encode_to_string(attributes)}
                              - name: PUBSUB_MESSAGE_ID
                                value: ${message.messageId}
                              - name: PUBSUB_PUBLISH_TIME
                                value: ${message.publishTime}
                retry:
                  predicate: ${throttled}
                  max_retries: 12
                  backoff:
                    initial_delay: 5
                    max_delay: 300
                    multiplier: 2
        except:
          as: failure
          steps:
            - keep:
                try:
                  call: googleapis.pubsub.v1.projects.topics.publish
                  args:
                    topic: ${sys.get_env("DEAD_LETTER_TOPIC")}
                    body:
                      messages:
                        - data: ${data}
                          attributes: ${attributes}
                retry: ${http.default_retry}
            - fail:
                raise: ${failure}

# A run request has no idempotency key. Only a refusal for quota is sure to have
# started nothing, and so safe to repeat.
throttled:
  params: [failure]
  steps:
    - check:
        return: ${map.get(failure, "code") == 429}
