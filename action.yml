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
  variant:
    description: Such as a region or a language. Each has its own baseline and comment.
  baseline:
    description: The id of a run to compare with instead of main's history.
  junit:
    description: Where to write a JUnit report.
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
    - name: Install regate beside the agent, unless it is there
      shell: bash
      run: |
        if ! python -c 'import regate.analyzer' 2>/dev/null; then
          if command -v uv >/dev/null; then
            uv pip install --python "$(command -v python)" "$GITHUB_ACTION_PATH"
          else
            python -m pip install "$GITHUB_ACTION_PATH"
          fi
        fi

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
        INPUT_VARIANT: ${{ inputs.variant }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_JUNIT: ${{ inputs.junit }}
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
        if [ -z "$INPUT_RUN" ]; then options+=(--collect); fi
        if [ "$INPUT_REPORT_ONLY" = true ]; then options+=(--report-only); fi
        analyzer gate "${options[@]}"

    # The agent shares the gate's process, and could end it with exit code 0.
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
