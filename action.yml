name: regate
description: Run an agent's suite and compare it with main's history. The step fails unless the verdict is a pass.

inputs:
  warehouse:
    description: A folder or s3://bucket/prefix. By default, the variable REGATE_WAREHOUSE.
  run:
    description: The id of a stored run to judge. Without it, the suite is run first.
  suite:
    description: The suite's file. By default, that of regate.toml.
  agent:
    description: module:function, a URL or agentcore. By default, that of regate.toml.
  python:
    description: The agent's interpreter. By default, that of regate.toml, VIRTUAL_ENV or .venv, else `python` on the PATH.
  budget:
    description: US dollars after which no further trial starts. By default, that of regate.toml.
  variant:
    description: Such as a region or a language. Each has its own baseline and comment.
  baseline:
    description: The id of a run to compare with instead of main's history.
  junit:
    description: Where to write a JUnit report.
  html:
    description: Where to write a report in one HTML file. It quotes prompts and responses.
  live:
    description: With true, every scenario gets live trials, and nothing is played back.
    default: "false"
  report-only:
    description: With true, the step succeeds whatever the verdict.
    default: "false"
  working-directory:
    description: Where regate.toml is.
    default: "."
  token:
    description: "For the pull-request comment; it needs `pull-requests: write`."
    default: ${{ github.token }}

outputs:
  outcome:
    description: pass, fail, review or unscored.
    value: ${{ steps.gate.outputs.outcome }}
  regressed:
    description: The ids of up to 100 regressed scenarios, likeliest first, as a JSON list.
    value: ${{ steps.gate.outputs.regressed }}
  verdict-id:
    description: The stored verdict.
    value: ${{ steps.gate.outputs.verdict-id }}
  run-id:
    description: The run that was judged.
    value: ${{ steps.gate.outputs.run-id }}

runs:
  using: composite
  steps:
    - name: Install regate in an environment of its own, unless the job has it
      shell: bash
      env:
        UV_TOOL_DIR: ${{ runner.temp }}/regate
        UV_TOOL_BIN_DIR: ${{ runner.temp }}/regate-bin
      run: |
        if [ -x "$UV_TOOL_BIN_DIR/analyzer" ] || python -I -c 'import regate.analyzer' 2>/dev/null; then exit 0; fi
        if ! uv=$(command -v uv); then
          python -m pip install --quiet --target "$RUNNER_TEMP/regate-uv" uv
          uv=$RUNNER_TEMP/regate-uv/bin/uv
        fi
        "$uv" tool install --python '>=3.11' "$GITHUB_ACTION_PATH"

    - name: Gate
      id: gate
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        INPUT_WAREHOUSE: ${{ inputs.warehouse }}
        INPUT_RUN: ${{ inputs.run }}
        INPUT_SUITE: ${{ inputs.suite }}
        INPUT_AGENT: ${{ inputs.agent }}
        INPUT_PYTHON: ${{ inputs.python }}
        INPUT_BUDGET: ${{ inputs.budget }}
        INPUT_VARIANT: ${{ inputs.variant }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_JUNIT: ${{ inputs.junit }}
        INPUT_HTML: ${{ inputs.html }}
        INPUT_LIVE: ${{ inputs.live }}
        INPUT_REPORT_ONLY: ${{ inputs.report-only }}
      run: |
        options=()
        add() { if [ -n "$2" ]; then options+=("$1=$2"); fi; }
        add --warehouse "$INPUT_WAREHOUSE"
        add --run "$INPUT_RUN"
        add --suite "$INPUT_SUITE"
        add --agent "$INPUT_AGENT"
        add --variant "$INPUT_VARIANT"
        add --baseline "$INPUT_BASELINE"
        add --junit "$INPUT_JUNIT"
        add --html "$INPUT_HTML"
        if [ -z "$INPUT_RUN" ]; then
          options+=(--collect)
          if [ "$INPUT_LIVE" = true ]; then options+=(--live); fi
          add --budget "$INPUT_BUDGET"
          add --python "$INPUT_PYTHON"
          # With no environment to find, regate would run the agent among its own packages.
          if [ -z "$INPUT_PYTHON${VIRTUAL_ENV:-}" ] && [ ! -e .venv ] && ! grep -qs '^python *=' regate.toml; then
            add --python "$(command -v python)"
          fi
        fi
        if [ "$INPUT_REPORT_ONLY" = true ]; then options+=(--report-only); fi
        PATH="$RUNNER_TEMP/regate-bin:$PATH" analyzer gate "${options[@]}"

    # An exit code of 0 is not enough.
    - name: Require a passing verdict
      if: steps.gate.outputs.outcome != 'pass'
      shell: bash
      env:
        OUTCOME: ${{ steps.gate.outputs.outcome }}
        INPUT_REPORT_ONLY: ${{ inputs.report-only }}
      run: |
        if [ -n "$OUTCOME" ] && [ "$INPUT_REPORT_ONLY" = true ]; then exit 0; fi
        echo "::error::The gate ended without a passing verdict."
        exit 1
