# Generate 1,000 events, simulate them at a site, and merge the results. See docs/campaigns.md.
proxy: true  # the CE needs it

steps:
  generate:
    split: {events: 1000, per_task: 250}
    parameters: {seed: 7}
    inputs: generate.py
    command: ./generate.py "$seed" "$first" "$count" > "$output"
    outputs: gen/{task}.txt
    tasks_per_job: 2
    sites: T3_US_FNALLPC
    kind: cpu

  simulate:
    split: {step: generate}
    parameters: {resolution: 0.1}
    inputs: simulate.py
    command: ./simulate.py "$resolution" "$first" "$input" "$output"
    outputs: sim/{task}.txt
    sites: T3_US_FNALLPC
    watchdog:
      stall: 10m
      progress: 'next event (\d+)'
      merge: cat "${parts[@]}" > "$output"

  merge:
    needs: simulate
    command: cat "${inputs[@]}" > "$output"
    outputs: events.txt
    sites: T3_US_FNALLPC
