openapi: 3.1.0
info:
  title: fleetprof
  version: "1"
  description: >
    The collector's HTTP API. docs/api.md and docs/sweeps.md say what the members mean. Shares and
    rates are fractions from 0 to 1. Later releases may add members.
servers: [{url: /api/v1}]
security: [{}, {bearer: []}, {basic: []}]

paths:
  /query:
    get:
      summary: Samples grouped by sort keys
      parameters:
        - &hosts {$ref: "#/components/parameters/hosts"}
        - &filters {$ref: "#/components/parameters/filters"}
        - &sort {name: sort, in: query, schema: {type: string}, example: "cid,sym"}
        - &parent {name: parent, in: query, schema: {type: string}, example: ^main$}
        - &quantum {name: time-quantum, in: query, schema: {type: string}, example: 1m}
        - &children {name: children, in: query, schema: {type: boolean}}
        - &limit {name: limit, in: query, schema: {type: integer, minimum: 0}}
        - &least {name: percent-limit, in: query, schema: {type: number}}
        - &percentage {name: percentage, in: query, schema: {enum: [relative, absolute]}}
        - {name: call-graph, in: query, schema: {type: string}, example: "caller,0.5"}
        - {name: cores, in: query, schema: {type: boolean}}
        - {name: exclude-other, in: query, schema: {type: boolean}}
        - {name: group, in: query, schema: {type: boolean}}
        - {name: order, in: query, schema: {enum: [period, time]}}
        - {name: format, in: query, schema: {enum: [json, csv, folded, pprof, html]}}
      responses:
        "200":
          description: The rows, or a file in the format asked for
          content:
            application/json: {schema: {$ref: "#/components/schemas/Query"}}
            text/csv: {}
            text/plain: {}
            text/html: {}
            application/gzip: {}
        default: &error {$ref: "#/components/responses/error"}
  /script:
    get:
      summary: Each sample, in time order
      parameters: [*hosts, *filters, *limit,
                   {name: fields, in: query, schema: {type: string}, example: "comm,ip,sym"},
                   {name: format, in: query, schema: {enum: [json, table]}}]
      responses:
        "200": {description: The samples, content: {application/json: {schema: {$ref: "#/components/schemas/Script"}}, text/plain: {}}}
        default: *error
  /stats:
    get:
      summary: Record counts, losses and costs
      parameters: [*hosts]
      responses:
        "200": {description: The counts, content: {application/json: {schema: {$ref: "#/components/schemas/Stats"}}}}
        default: *error
  /hosts:
    get:
      summary: Each host's figures and flags
      parameters: [*hosts]
      responses:
        "200": {description: The hosts, content: {application/json: {schema: {$ref: "#/components/schemas/Hosts"}}}}
        default: *error
  /summary:
    get:
      summary: Faults, run time and system calls
      parameters: [*hosts, *filters, *sort, *limit]
      responses:
        "200": {description: The rows, content: {application/json: {schema: {$ref: "#/components/schemas/Summary"}}}}
        default: *error
  /diff:
    get:
      summary: A selection's rows against a base's
      parameters: [*hosts, *filters, &base {$ref: "#/components/parameters/base"},
                   *sort, *parent, *children, *percentage, *limit]
      responses:
        "200": {description: The changes, content: {application/json: {schema: {$ref: "#/components/schemas/Diff"}}}}
        default: *error
  /tally:
    get:
      summary: One side of a diff, for the command line to compare two sources
      parameters: [*hosts, *filters, *sort, *parent, *children, *percentage]
      responses:
        "200": {description: The sums, content: {application/json: {schema: {$ref: "#/components/schemas/Tally"}}}}
        default: *error
  /outliers:
    get:
      summary: Each host against its peers
      parameters: [*hosts, *filters, *sort, *parent, *limit,
                   {name: by, in: query, schema: {type: string}, example: cid}]
      responses:
        "200": {description: The hosts, content: {application/json: {schema: {$ref: "#/components/schemas/Outliers"}}}}
        default: *error
  /flame:
    get:
      summary: One event's stacks as a tree, with small frames folded
      parameters:
        - *hosts
        - *filters
        - *children
        - *least
        - &invert {name: invert, in: query, schema: {type: boolean}}
        - &search {name: search, in: query, schema: {type: string}}
        - &zoom {name: zoom, in: query, schema: {type: string}, example: "0"}
        - {name: format, in: query, schema: {enum: [json, grafana]}}
      responses:
        "200":
          description: The nodes, depth first
          content:
            application/json:
              schema: {oneOf: [{$ref: "#/components/schemas/Flame"}, {$ref: "#/components/schemas/GrafanaRows"}]}
        default: *error
  /flame-diff:
    get:
      summary: The same for a selection and a base
      parameters: [*hosts, *filters, *base, *children, *least, *invert, *search, *zoom]
      responses:
        "200": {description: The nodes, content: {application/json: {schema: {$ref: "#/components/schemas/Flame"}}}}
        default: *error
  /calls:
    get:
      summary: One function's callers and callees
      parameters: [*hosts, *filters, *children, *limit,
                   {name: function, in: query, required: true, schema: {type: string}, example: parse}]
      responses:
        "200": {description: Both lists, content: {application/json: {schema: {$ref: "#/components/schemas/Calls"}}}}
        default: *error
  /series:
    get:
      summary: One event over time, by one key
      parameters: [*hosts, *filters, *quantum, *children, *limit,
                   {name: sort, in: query, schema: {type: string}, example: host}]
      responses:
        "200": {description: The series, content: {application/json: {schema: {$ref: "#/components/schemas/Series"}}}}
        default: *error
  /trend:
    get:
      summary: Loss and overhead over time
      parameters: [*hosts, *quantum]
      responses:
        "200": {description: The points, content: {application/json: {schema: {$ref: "#/components/schemas/Trend"}}}}
        default: *error
  /values:
    get:
      summary: What a filter could be set to
      parameters: [*hosts, *filters, *limit, {name: match, in: query, schema: {type: string}},
                   {name: key, in: query, required: true, schema: {type: string}, example: cid}]
      responses:
        "200": {description: The values, content: {application/json: {schema: {$ref: "#/components/schemas/Values"}}}}
        default: *error
  /status:
    get:
      summary: The version, and what became of the batches
      responses:
        "200": {description: The counters, content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        default: *error
  /whoami:
    get:
      summary: The token's name and role
      responses:
        "200":
          description: The caller
          content:
            application/json: {schema: {properties: {name: {type: [string, "null"]}, role: {enum: [reader, admin]}}}}
        default: *error
  /batches:
    post:
      summary: Imports one packed batch, as schema/batch.md describes it
      requestBody: {content: {application/vnd.fleetprof.batch: {}}}
      responses:
        "200": {description: It is stored, content: {application/json: {schema: {type: object}}}}
        default: *error
  /symbols:
    get:
      summary: Lists the debug files
      responses:
        "200": {description: The files, content: {application/json: {schema: {type: object}}}}
        default: *error
    post:
      summary: Takes one debug file
      requestBody: {content: {application/x-elf: {}}}
      responses:
        "200": {description: It is kept, content: {application/json: {schema: {type: object}}}}
        default: *error
  /sweeps:
    get:
      summary: The schedules, and the latest runs without their hosts
      parameters: [*limit, {name: schedule, in: query, schema: {type: string}, example: nightly}]
      responses:
        "200": {description: Both lists, content: {application/json: {schema: {$ref: "#/components/schemas/Sweeps"}}}}
        default: *error
    post:
      summary: Starts a sweep, or with dry-run only chooses its hosts
      parameters: [{name: dry-run, in: query, schema: {type: boolean}}]
      requestBody: {required: true, content: {application/json: {schema: &plan {$ref: "#/components/schemas/Plan"}}}}
      responses: &aRun
        "200": {description: The run, content: {application/json: {schema: &run {$ref: "#/components/schemas/Run"}}}}
        default: *error
  /sweeps/{id}:
    parameters: &id [{name: id, in: path, required: true, schema: {type: string}, description: Or a schedule's name.}]
    get: {summary: One run with its hosts, responses: *aRun}
  /sweeps/{id}/cancel: {parameters: *id, post: {summary: Ends a run's captures, responses: *aRun}}
  /schedules/{name}:
    parameters: &name [{name: name, in: path, required: true, schema: {type: string}}]
    put:
      summary: Stores or replaces a schedule
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Timetable"}}}}
      responses: &aSchedule
        "200": {description: The schedule, content: {application/json: {schema: &schedule {$ref: "#/components/schemas/Schedule"}}}}
        default: *error
    delete:
      summary: Removes a schedule, and keeps its runs
      responses: {"200": {description: It is gone, content: {application/json: {schema: {type: object}}}}, default: *error}
  /schedules/{name}/pause: {parameters: *name, post: {summary: Pauses a schedule, responses: *aSchedule}}
  /schedules/{name}/resume: {parameters: *name, post: {summary: Resumes a schedule, responses: *aSchedule}}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    basic: {type: http, scheme: basic, description: The password is the token.}
  responses:
    error:
      description: The cause and the remedy
      content: {application/json: {schema: {required: [error], properties: {error: {type: string}}}}}
  parameters:
    hosts:
      name: hosts
      in: query
      description: Which hosts, events and times. Each property is a parameter of its own.
      schema:
        type: object
        properties:
          host: &texts {type: array, items: {type: string}}
          label: *texts
          event: *texts
          since: &text {type: string}
          until: *text
          sweep: *text
    filters:
      name: filters
      in: query
      description: Which samples, by globs. Each property is a parameter of its own.
      schema:
        type: object
        properties: {cid: *texts, container: *texts, image: *texts, pod: *texts, namespace: *texts,
                     unit: *texts, cgroup: *texts, comm: *texts, pid: *texts, tid: *texts,
                     dso: *texts, sym: *texts, cpu: *texts, socket: *texts}
    base:
      name: base
      in: query
      description: The base of a comparison. Every parameter that selects has such a form.
      schema:
        type: object
        properties: {base-host: *texts, base-label: *texts, base-event: *texts, base-cid: *texts,
                     base-since: *text, base-until: *text, base-sweep: *text}
        patternProperties: {"^base-": {}}

  schemas:
    Coverage:
      type: object
      required: [hosts_matched, hosts_reporting, lost_samples, lost_records, drop_rate]
      properties:
        since: &open {type: [string, "null"], format: date-time}
        until: *open
        hosts_matched: &count {type: integer, minimum: 0}
        hosts_reporting: *count
        lost_samples: *count
        lost_records: *count
        throttles: *count
        drop_rate: &share {type: number, minimum: 0, maximum: 1}
        thinned: &flag {type: boolean}
        paused:
          type: array
          items:
            properties: {kind: {enum: [event, sideband, syscalls, exits, scope, filter]},
                         event: {type: [string, "null"]}, hosts: *count, paused_ns: *count,
                         share: *share}
        missing_batches: *count
        gap_count: *count
        gaps:
          type: array
          items:
            properties: {host: *text, kind: {enum: [missing, unfinished, silent]}, until: *open,
                         since: &time {type: string, format: date-time},
                         batches: &optionalCount {type: [integer, "null"]}}
        shared_names: *texts
        complete_stacks: *share
        truncated_stacks: *share
        named_frames: *share
    Query:
      required: [events, coverage, warnings]
      properties:
        coverage: &coverage {$ref: "#/components/schemas/Coverage"}
        warnings: *texts
        sort: *texts
        children: *flag
        cores: *flag
        events:
          type: array
          items:
            required: [event, samples, period, rows]
            properties: {event: *text, unit: *text, samples: *count, period: *count, scaled: *flag,
                         default: *flag, unfiltered_samples: *count, unfiltered_period: *count,
                         rows_omitted: *count,
                         rows: &rows {type: array, items: {$ref: "#/components/schemas/Row"}}}
        groups:
          type: array
          items:
            properties:
              members: {type: array, items: {properties: {event: *text, samples: *count, period: *count}}}
              rows: *rows
              rows_omitted: *count
    Row:
      properties:
        keys: &keys {type: object, additionalProperties: {type: string}}
        names: *keys
        kernel: *flag
        samples: *count
        period: *count
        overhead: *share
        children: *share
        children_samples: *count
        children_period: *count
        cores: &number {type: number}
        cpu_ns: *count
        throttled_ns: *count
        throttled_periods: *count
        members: *rows
        call_graph:
          type: array
          items: {properties: {depth: *count, sym: *text, samples: *count, period: *count, overhead: *share}}
    Script:
      required: [samples]
      properties:
        coverage: {oneOf: [*coverage, {type: "null"}]}
        warnings: *texts
        truncated: *flag
        samples:
          type: array
          items:
            properties:
              <<: &frame {ip: *text, sym: *text, symoff: *count, dso: *text, srcline: *text}
              host: *text
              cid: *text
              comm: *text
              event: *text
              period: *count
              count: *count
              trace: *text
              addr: *text
              pid: *optionalCount
              tid: *optionalCount
              cpu: *optionalCount
              time: *number
              time_ns: *count
              stack: {type: array, items: {properties: *frame}}
    Costs:
      type: array
      items:
        properties:
          host: *text
          elapsed_ns: *count
          agent_cpu_ns: *count
          agent_overhead: *number
          agent_memory_bytes: *count
          kernel_times_estimated: *flag
          cpus:
            type: array
            items:
              properties: {cpu: *count, kernel_overhead: *number,
                           sampling: &work {properties: {count: *count, time_ns: *count}},
                           multiplexing: *work, sideband: *work, probes: *work}
    Stats:
      required: [records, events, coverage, warnings]
      properties:
        <<: &records {records: {type: object, additionalProperties: *count}, total_records: *count,
                      samples: *count, lost_samples: *count, lost_records: *count,
                      drop_rate: *share, throttles: *count}
        coverage: *coverage
        warnings: *texts
        lost_sideband: *count
        costs: &costs {$ref: "#/components/schemas/Costs"}
        costs_omitted: *count
        events: {type: array, items: {properties: {<<: *records, event: *text}}}
    Hosts:
      required: [hosts, coverage, warnings]
      properties:
        coverage: *coverage
        warnings: *texts
        costs: *costs
        costs_omitted: *count
        hosts:
          type: array
          items:
            required: [host, samples, lost_samples, lost_records, drop_rate, flags]
            properties:
              <<: &usage {elapsed_ns: *count, samples: *count, drop_rate: *share, throttles: *count,
                          kernel_overhead: *number, agent_overhead: *number,
                          agent_memory_bytes: *count, major_faults: *count, minor_faults: *count}
              host: *text
              labels: *keys
              version: *text
              kernel: *text
              last_seen: *time
              batches: *count
              lost_samples: *count
              lost_records: *count
              worst_cpu: *optionalCount
              thinning: *count
              paused_ns: *count
              dropped_batches: *count
              flags: *texts
              flag_details:
                type: array
                items:
                  properties:
                    {flag: *text, active: *flag, value: *number, threshold: *number, since: *time,
                     cause: *text, remedy: *text, episode_count: *count,
                     episodes: {type: array, items: {properties: {since: *time, until: *open, peak: *number}}}}
    Summary:
      required: [rows, coverage, warnings]
      properties:
        <<: &activity {events: *count, major_faults: *count, minor_faults: *count, run_ns: *count}
        coverage: *coverage
        warnings: *texts
        sort: *texts
        has_syscalls: *flag
        lost_activity: *count
        rows_omitted: *count
        rows:
          type: array
          items:
            properties:
              <<: *activity
              keys: *keys
              share: *share
              syscalls:
                type: array
                items:
                  properties: {name: *text, calls: *count, errors: *count, total_ns: *count,
                               min_ns: *count, avg_ns: *number, max_ns: *count,
                               p99_ns: *optionalCount, stddev: *number}
    Diff:
      required: [events, coverage, base_coverage, warnings]
      properties:
        coverage: *coverage
        base_coverage: *coverage
        warnings: *texts
        sort: *texts
        children: *flag
        confidence: *share
        events:
          type: array
          items:
            properties:
              <<: &sides {base_samples: *count, current_samples: *count, base_cores: *number,
                          current_cores: *number, delta_cores: *number}
              event: *text
              base_event: *text
              method: {enum: [hosts, paired-hosts, intervals, sampling]}
              base_blocks: *count
              current_blocks: *count
              rows_omitted: *count
              rows: {type: array, items: {$ref: "#/components/schemas/Change"}}
    Change:
      required: [keys, base, current, delta, delta_low, delta_high]
      properties: &change {<<: *sides, keys: *keys, kernel: *flag, base: *share, current: *share,
                           delta: *number, delta_low: *number, delta_high: *number, significant: *flag}
    Tally:
      properties:
        coverage: *coverage
        warnings: *texts
        sort: *texts
        children: *flag
        events:
          type: array
          items:
            properties: {event: *text, unit: *text, by_host: *flag, grouped_hosts: *count, covered_ns: *number,
                         blocks: &lists {type: array, items: {type: array}}, rows: *lists, cells: *lists}
    Outliers:
      required: [events, coverage, warnings]
      properties:
        coverage: *coverage
        warnings: *texts
        by: *texts
        sort: *texts
        confidence: *share
        events:
          type: array
          items:
            properties:
              event: *text
              compared: *count
              outliers:
                type: array
                items:
                  properties: &outlier
                    {keys: *keys, host: *text, samples: *count, score: *number, evidence: *number,
                     significant: *flag,
                     functions: {type: array, items: {properties: {keys: *keys, kernel: *flag,
                       share: *share, peer_share: *share, delta: *number, significant: *flag}}}}
    Flame:
      type: object
      required: [event, period, nodes, coverage, warnings]
      properties:
        <<: &oneEvent {event: &optionalText {type: [string, "null"]}, unit: *text, events: *texts,
                       samples: *count, period: *count, coverage: *coverage, warnings: *texts}
        matched_period: *count
        base_samples: *count
        base_period: *count
        base_coverage: *coverage
        nodes:
          type: array
          items:
            required: [id, depth, sym, dso, samples, period, self, folded]
            properties: {id: *text, depth: *count, sym: *text, dso: *text, kernel: *flag,
                         unnamed: *flag, samples: *count, period: *count, self: *count,
                         folded: *count, base_samples: *count, base_period: *count,
                         base_self: *count, base_folded: *count, delta_low: *number,
                         delta_high: *number, significant: *flag}
    GrafanaRows:
      type: array
      items:
        required: [level, value, self, label]
        properties: {level: *count, value: *count, self: *count, label: *text}
    Calls:
      required: [total, self, callers, callees]
      properties:
        <<: *oneEvent
        function: *text
        total: {properties: &sums {samples: *count, period: *count, overhead: *share}}
        self: {properties: *sums}
        callers: &neighbours {type: array, items: {properties: {<<: *sums, sym: *text, kernel: *flag}}}
        callees: *neighbours
        callers_omitted: *count
        callees_omitted: *count
    Series:
      required: [axis, series]
      properties:
        <<: *oneEvent
        key: *text
        axis: &axis {properties: {since_ms: *count, until_ms: *count, first_ms: *count, step_ms: *count}}
        series_omitted: *count
        series:
          type: array
          items:
            properties: {<<: *sums, value: *optionalText, name: *text, periods: {type: array, items: *count}}
    Trend:
      required: [axis, points, thresholds]
      properties:
        coverage: *coverage
        warnings: *texts
        axis: *axis
        thresholds: {properties: {drop_rate: *share, kernel_overhead: *number, agent_overhead: *number}}
        points: {type: array, items: {properties: {<<: *usage, since_ms: *count, until_ms: *count}}}
    Values:
      required: [values]
      properties:
        coverage: *coverage
        warnings: *texts
        values: {type: array, items: {required: [value], properties: {value: *text, name: *text}}}
        values_omitted: *count
    Status:
      required: [version]
      properties:
        version: *text
        files: {type: array, items: *text, description: Only from `fleetprof serve`.}
        batches: {properties: {stored: *count, duplicate: *count, later: *count, refused: *count, denied: *count}}
        received_bytes: *count
        waiting_bytes: *count
        last_refusal: {type: [object, "null"], properties: {time: *time, sender: *text, reason: *text}}
        store: {properties: {bytes: *count, pending_batches: *count}}
    Plan:
      description: The options of `fleetprof sweep run`, as typed.
      properties: {host: *texts, label: *texts, cid: *texts, container: *texts, image: *texts,
                   pod: *texts, namespace: *texts, share: *text, hosts: *text, seed: *text,
                   event: *texts, freq: *text, count: *text, mmap-pages: *text, cgroup: *texts,
                   syscalls: *flag, off-cpu: *flag, duration: *text, max-parallel: *text,
                   max-failures: *text, patience: *text}
    Run:
      required: [id, state, started, ended, plan, counts, regressions, outliers]
      properties:
        {id: *optionalText, schedule: *optionalText, state: {enum: [running, done, cancelled, stopped]},
         reason: *optionalText, started_by: *text, cancelled_by: *optionalText, plan: *plan,
         started: *time, ended: *open, started_ns: *count, ended_ns: *count, warnings: *texts,
         counts: {properties: {pending: *count, running: *count, done: *count, failed: *count, missed: *count}},
         hosts: {type: array, items: {properties: {
           host: *text, state: {enum: [pending, running, done, failed, missed]}, reason: *optionalText,
           flags: *texts, started: *open, ended: *open, cids: *texts, batches: *count}}},
         base: *optionalText, regressions: {type: array, items: {properties: {<<: *change, event: *text}}},
         outliers: {type: array, items: {properties: {<<: *outlier, event: *text}}}}
    Timetable:
      description: It takes one of `cron` and `every`.
      properties: &timetable {cron: *optionalText, every: *optionalText, timezone: *text,
                              jitter: *optionalText, plan: *plan}
    Schedule:
      required: [name, paused, plan, next_run, last_run]
      properties: {<<: *timetable, name: *text, paused: *flag, from_config: *flag, next_run: *open,
                   created_by: *optionalText, last_run: *optionalText, last_skip: *optionalText}
    Sweeps:
      required: [schedules, runs]
      properties: {schedules: {type: array, items: *schedule}, runs: {type: array, items: *run}}
