# Deployments of the demo. From this folder, with PREFECT_API_URL set:
#   prefect work-pool create textmill --type process
#   prefect deploy --all
#   prefect worker start --pool textmill
# For your own pipeline, `textmill deploy` does the same from its file.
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

# There is no concurrency limit. A dead run would keep its slot, and textmill's locks need none.
deployments:
  - name: demo-train
    entrypoint: textmill.flows.pipelines.train
    parameters:
      path: "{{ here.stdout }}/examples/demo/pipeline.yaml"
    triggers:
      - expect: [textmill.retraining.due]
        match: {prefect.resource.id: textmill.pipeline.support}
    work_pool:
      name: textmill

  - name: demo-nightly
    entrypoint: textmill.flows.pipelines.score
    parameters:
      path: "{{ here.stdout }}/examples/demo/pipeline.yaml"
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
    triggers:
      - expect: [textmill.version.live]
        match: {prefect.resource.id: textmill.pipeline.support}
    work_pool:
      name: textmill
