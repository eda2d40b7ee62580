models:
  - name: fct_tweets
    description: One row per tweet, with its sentiment. Tweets name no order.
    config:
      contract: {enforced: true}
      meta: {split_by: tweet_id}
    columns:
      - name: tweet_id
        description: "{{ doc('tweet_id') }}"
        data_type: uuid
        constraints: [{type: not_null, warn_unsupported: false}]
        data_tests: [unique]
      - name: customer_id
        description: "{{ doc('customer_id') }}"
        data_type: uuid
        data_tests:
          - relationships:
              arguments: {to: ref('dim_customers'), field: customer_id}
              config: {severity: warn}
      - name: tweeted_at
        description: "{{ doc('tweeted_at') }}"
        data_type: timestamp
      - name: tweet_text
        description: "{{ doc('tweet_text') }}"
        data_type: varchar
      - name: sentiment_score
        description: "{{ doc('sentiment_score') }}"
        data_type: integer
        constraints: [{type: not_null, warn_unsupported: false}]
      - name: sentiment
        description: >-
          `positive`, `neutral` or `negative`, by the sign of `sentiment_score`.
        data_type: varchar
        constraints: [{type: not_null, warn_unsupported: false}]
        data_tests:
          - accepted_values:
              arguments: {values: [positive, neutral, negative]}
