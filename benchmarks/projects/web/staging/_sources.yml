sources:
  - name: web
    database: datalake
    schema: landing_web
    tables:
      - name: events
        config: {meta: {landing: {mode: merge, key: [event_id]}}}
        columns:
          - {name: event_id, data_type: varchar}
          - {name: user_id, data_type: varchar}
          - {name: event_name, data_type: varchar}
          - {name: page, data_type: varchar}
          - {name: campaign_id, data_type: varchar}
          - {name: occurred_at, data_type: timestamp}
          - {name: amount, data_type: "decimal(9,2)"}
      - name: users
        config: {meta: {landing: {mode: merge, key: [user_id]}}}
        columns:
          - {name: user_id, data_type: varchar}
          - {name: country, data_type: varchar}
          - {name: plan, data_type: varchar}
          - {name: signed_up_at, data_type: timestamp}
      - name: campaigns
        config: {meta: {landing: {mode: merge, key: [campaign_id]}}}
        columns:
          - {name: campaign_id, data_type: varchar}
          - {name: campaign_name, data_type: varchar}
          - {name: channel, data_type: varchar}
