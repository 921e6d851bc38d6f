# Ships poolgate's events. Set the paths to monitor.events, and on workers to monitor.workers.folder.
filebeat.inputs:
  - type: filestream
    id: poolgate
    # With the rotated files, so that nothing is lost while Filebeat is down.
    paths: ["/var/log/poolgate/*.jsonl*"]
    parsers:
      # Under a key of their own, as `event` and `host` are objects in Elastic's schema.
      - ndjson: {target: poolgate, add_error_key: true}
    processors:
      - timestamp: {field: poolgate.@timestamp, layouts: ["2006-01-02T15:04:05Z"]}

output.elasticsearch:
  hosts: ["https://elasticsearch.example.org:9200"]
  api_key: "${ES_API_KEY}"
