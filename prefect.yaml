# Deployments of the demo. From this folder, with PREFECT_API_URL set:
#   prefect work-pool create textmill --type process
#   prefect deploy --all
#   prefect worker start --pool textmill
# For your own pipeline, change the two `path` parameters.
name: textmill

# Runs start in a temporary folder, so they need the pipeline file's absolute path.
build:
  - prefect.deployments.steps.run_shell_script:
      id: here
      script: pwd
      stream_output: false

# The worker has textmill installed, and there is no other code to fetch.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ here.stdout }}"

definitions:
  # Ticks that pile up while a worker is down would all find the same work.
  one_at_a_time: &one_at_a_time
    limit: 1
    collision_strategy: CANCEL_NEW

deployments:
  - name: demo-train
    entrypoint: textmill.flows.pipelines.train
    parameters:
      path: "{{ here.stdout }}/examples/demo/pipeline.yaml"
    concurrency_limit: *one_at_a_time
    work_pool:
      name: textmill

  - name: demo-nightly
    entrypoint: textmill.flows.pipelines.score
    parameters:
      path: "{{ here.stdout }}/examples/demo/pipeline.yaml"
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
    concurrency_limit: *one_at_a_time
    work_pool:
      name: textmill
