models:
  - name: fct_events
    columns:
      - name: event_id
        data_tests:
          - unique
          - not_null
      - name: user_id
        data_tests:
          - not_null
          - relationships: {arguments: {to: ref('dim_users'), field: user_id}}
      - name: event_name
        data_tests:
          - accepted_values: {arguments: {values: [page_view, search, add_to_cart, purchase]}}
  - name: fct_sessions
    columns:
      - name: session_id
        data_tests:
          - unique
          - not_null
  - name: dim_users
    columns:
      - name: user_id
        data_tests:
          - unique
          - not_null
  - name: fct_first_purchases
    columns:
      - name: user_id
        data_tests:
          - unique
          - not_null
  - name: daily_activity
    columns:
      - name: event_date
        data_tests:
          - not_null
  - name: users_yet_to_buy
    columns:
      - name: user_id
        data_tests:
          - unique
