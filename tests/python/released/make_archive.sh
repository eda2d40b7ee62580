#!/bin/sh
# Writes a small project with its lake, sandbox and backup, using the `lake` that is on the PATH.
# Run it once for each release that changes what is stored: make_archive.sh format-2.tar.xz
set -eu
archive=$(realpath "$1")
export LAKE_USER=tester TZ=UTC
lake init /tmp/released --empty
cd /tmp/released
trap 'rm -rf /tmp/released' EXIT
mkdir -p files seeds snapshots

cat > models/staging/_sources.yml <<'END'
sources:
  - name: club
    database: datalake
    schema: landing_club
    tables:
      - name: visits
        config: {meta: {landing: {mode: merge, key: [id]}}}
        columns:
          - {name: id, data_type: bigint}
          - {name: member, data_type: varchar}
          - {name: paid, data_type: "decimal(9,2)"}
      - name: notes
        config: {meta: {landing: {mode: append}}}
        columns: [{name: note, data_type: varchar}]
      - name: rooms
        config: {meta: {landing: {mode: replace}}}
        columns: [{name: room, data_type: varchar}, {name: seats, data_type: integer}]
models:
  - name: members
    columns: [{name: member, data_tests: [unique, not_null]}]
END
echo "select id, member, paid from {{ source('club', 'visits') }}" > models/staging/stg_visits.sql
cat > models/marts/members.sql <<'END'
{{ config(meta={'split_by': 'member'}) }}
select member, sum(paid)::decimal(18, 2) as paid from {{ ref('stg_visits') }} group by member
END
cat > snapshots/room_history.yml <<'END'
snapshots:
  - name: room_history
    relation: source('club', 'rooms')
    config: {unique_key: room, strategy: check, check_cols: all}
END
printf 'plan,fee\nbasic,5\n' > seeds/plans.csv

printf 'id,member,paid\n1,a,1.50\n2,a,2.00\n3,b,4.00\n9,gone,9.00\n' > files/visits_2026-03-01.csv
printf 'note\nopened\n' > files/notes_2026-03-01.csv
printf 'room,seats\nhall,20\n' > files/rooms_2026-03-01.csv
lake load files
lake build --target prod

printf 'id,member,paid\n2,a,2.25\n4,c,8.00\n5,c,free\n' > files/visits_2026-03-02.csv
printf 'note\nbusy\n' > files/notes_2026-03-02.csv
printf 'room,seats\nhall,25\n' > files/rooms_2026-03-02.csv
lake load files --max-rejects 1
lake erase visits 9
lake build --target prod
lake build
lake backup backup

tar --create --xz --owner=0 --group=0 --numeric-owner --file "$archive" \
    .lake backup dbt_project.yml files macros models profiles.yml seeds snapshots
