seeds:
  - name: sentiment_words
    description: >-
      One row per word that carries an opinion. The list is model-labelled, and short enough to
      read and edit.
    config:
      column_types: {word: varchar, score: integer}
    columns:
      - name: word
        description: One word, in lower case.
        data_tests: [unique, not_null]
      - name: score
        description: 1 for praise, -1 for a complaint.
