models:
  - name: int_tweet_scores
    description: One row per tweet that holds a word from the sentiment list.
    columns:
      - name: tweet_id
        description: "{{ doc('tweet_id') }}"
        data_tests: [unique]
      - name: sentiment_score
        description: "{{ doc('sentiment_score') }}"

unit_tests:
  - name: whole_words_are_scored_and_negation_counts
    model: int_tweet_scores
    given:
      - input: ref('stg_tweets')
        rows:
          - {tweet_id: 00000000-0000-0000-0000-000000000001, tweet_text: "GOOD, good!"}
          - {tweet_id: 00000000-0000-0000-0000-000000000002, tweet_text: "It isn’t good."}
          - {tweet_id: 00000000-0000-0000-0000-000000000003, tweet_text: "Not bad"}
          - {tweet_id: 00000000-0000-0000-0000-000000000004, tweet_text: "Goodbye, badger"}
      - input: ref('sentiment_words')
        rows:
          - {word: good, score: 1}
          - {word: bad, score: -1}
    expect:
      rows:
        - {tweet_id: 00000000-0000-0000-0000-000000000001, sentiment_score: 2}
        - {tweet_id: 00000000-0000-0000-0000-000000000002, sentiment_score: -1}
        - {tweet_id: 00000000-0000-0000-0000-000000000003, sentiment_score: 0}
