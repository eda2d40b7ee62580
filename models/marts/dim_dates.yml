models:
  - name: dim_dates
    description: One row per day of every year from the first order to the last.
    time_spine: {standard_granularity_column: date_day}
    config:
      contract: {enforced: true}
    columns:
      - name: date_day
        description: The day.
        data_type: date
        granularity: day
        constraints: [{type: not_null, warn_unsupported: false}]
        data_tests: [unique]
      - name: week_start
        description: The Monday of its week.
        data_type: date
      - name: month_start
        description: The first day of its month.
        data_type: date
      - name: quarter_start
        description: The first day of its quarter.
        data_type: date
      - name: calendar_year
        description: Its year.
        data_type: integer
      - name: day_of_week
        description: 1 for Monday to 7 for Sunday.
        data_type: integer
      - name: day_name
        description: The day's name in English.
        data_type: varchar
      - name: is_weekend
        description: Whether it is a Saturday or a Sunday.
        data_type: boolean
