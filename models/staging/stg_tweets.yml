models:
  - name: stg_tweets
    description: One row per tweet.
    columns:
      - name: tweet_id
        description: "{{ doc('tweet_id') }}"
        data_tests: [unique, not_null]
      - name: customer_id
        description: "{{ doc('customer_id') }}"
      - name: tweeted_at
        description: "{{ doc('tweeted_at') }}"
      - name: tweet_text
        description: "{{ doc('tweet_text') }}"
