name: Bellglass
description: Vet agent skills, plugins and MCP servers in a sandbox, and show the findings in code scanning.

inputs:
  sources:
    description: What to vet, one on each line, as `bellglass vet` takes it.
    default: .
  waivers:
    description: The repository's file of waivers. It is read from `trusted-ref`.
    default: ""
  approved:
    description: The repository's file of approvals. It is read from `trusted-ref`.
    default: ""
  trusted-ref:
    description: A commit or branch that the change cannot alter. By default its base, or else the default branch.
    default: ""
  fail-on:
    description: The least severity that fails.
    default: medium
  options:
    description: More options for `bellglass vet`, one on each line, such as `--budget=300`.
    default: ""
  upload:
    description: Whether to send the SARIF file to code scanning.
    default: "true"
  name:
    description: The category in code scanning, and the artifact's name. Each use in one workflow needs its own.
    default: bellglass

outputs:
  verdict:
    description: "`clean` (also if all is approved), `findings`, `inconclusive`, or `error` for bad input."
    value: ${{ steps.vet.outputs.verdict }}
  folder:
    description: Holds `bellglass.sarif`, `report.html` and `records/`.
    value: ${{ steps.vet.outputs.folder }}

runs:
  using: composite
  steps:
    - id: prepare
      name: Prepare the sandbox
      shell: bash
      run: |
        "$GITHUB_ACTION_PATH/scripts/system-packages" python3-venv python3-pip bubblewrap strace iproute2 util-linux \
          jq=jq npm=npm

    - id: install
      name: Install Bellglass
      shell: bash
      # Python and pip would take modules from the checkout if they were started in it.
      working-directory: ${{ runner.temp }}
      run: |
        /usr/bin/python3 -m venv bellglass-venv
        bellglass-venv/bin/pip install --quiet --disable-pip-version-check \
          --constraint "$GITHUB_ACTION_PATH/requirements/pins.txt" "$GITHUB_ACTION_PATH" uv==0.13.15

    - id: apparmor
      name: Install the AppArmor profile, where user namespaces are restricted
      shell: bash
      run: sh "$GITHUB_ACTION_PATH/src/bellglass/sandbox/apparmor/install" --if-needed "$RUNNER_TEMP/bellglass-venv/bin/bellglass"

    - id: trust
      name: Fetch the trusted commit
      if: inputs.waivers != '' || inputs.approved != ''
      shell: bash
      env:
        REF: ${{ inputs.trusted-ref || github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.repository.default_branch || 'HEAD' }}
        TOKEN: ${{ github.token }}
      run: |
        export GIT_CONFIG_COUNT=2 GIT_CONFIG_VALUE_0=
        # The empty value drops a header that the checkout may have left.
        export GIT_CONFIG_KEY_0="http.$GITHUB_SERVER_URL/.extraheader" GIT_CONFIG_KEY_1="http.$GITHUB_SERVER_URL/.extraheader"
        GIT_CONFIG_VALUE_1="Authorization: basic $(printf 'x-access-token:%s' "$TOKEN" | base64 -w0)"
        export GIT_CONFIG_VALUE_1
        depth=()
        if [ "$(git rev-parse --is-shallow-repository)" = true ]; then depth=(--depth=1); fi
        # A tag would come before a branch of the same name, and a tag is easier to make.
        if ! [[ $REF =~ ^([0-9a-f]{40,64}|HEAD|refs/.*)$ ]]; then REF=refs/heads/$REF; fi
        git fetch --quiet --no-tags --no-recurse-submodules "${depth[@]}" -- "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$REF"
        echo "commit=$(git rev-parse 'FETCH_HEAD^{commit}')" >> "$GITHUB_OUTPUT"

    - id: vet
      name: Vet
      shell: bash
      env:
        SOURCES: ${{ inputs.sources }}
        WAIVERS: ${{ inputs.waivers }}
        APPROVED: ${{ inputs.approved }}
        TRUSTED: ${{ steps.trust.outputs.commit }}
        FAIL_ON: ${{ inputs.fail-on }}
        OPTIONS: ${{ inputs.options }}
      run: |
        folder=$(mktemp -d "$RUNNER_TEMP/bellglass.XXXXXX")
        echo "folder=$folder" >> "$GITHUB_OUTPUT"
        is_trusted() {
          [ -n "$1" ] || return 1
          git cat-file -e "$TRUSTED:./$1" 2> /dev/null && return
          echo "::warning::The trusted commit has no file of $2 under that name, so none apply."
          return 1
        }
        words=(--verbose --fail-on "$FAIL_ON" --out "$folder/records" --sarif "$folder/bellglass.sarif" --html "$folder/report.html")
        if is_trusted "$WAIVERS" waivers; then
          git cat-file blob "$TRUSTED:./$WAIVERS" > "$folder/waivers.toml"
          words+=(--waivers "$folder/waivers.toml")
        fi
        if is_trusted "$APPROVED" approvals; then words+=(--approved "$APPROVED" --approved-at "$TRUSTED"); fi
        while read -r line; do
          line=${line%$'\r'}
          if [ -n "$line" ]; then words+=("$line"); fi
        done <<< "$SOURCES"$'\n'"$OPTIONS"

        # What a subject says must not be taken for a command to the runner.
        resume=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
        echo "::stop-commands::$resume"
        code=0
        # Last on PATH, for `uvx`: its Python is not for servers.
        PATH=$PATH:$RUNNER_TEMP/bellglass-venv/bin
        { "$RUNNER_TEMP/bellglass-venv/bin/bellglass" vet "${words[@]}" > "$folder/verdict.txt"; } 2>&1 || code=$?
        cat "$folder/verdict.txt"
        echo "::$resume::"

        tail -n 1000 "$folder/verdict.txt" | cut -c -500 | sed 's/^/    /' >> "$GITHUB_STEP_SUMMARY"
        verdicts=(clean findings error inconclusive)
        echo "verdict=${verdicts[$code]:-error}" >> "$GITHUB_OUTPUT"
        if [ -f "$folder/bellglass.sarif" ]; then echo "sarif=$folder/bellglass.sarif" >> "$GITHUB_OUTPUT"; fi
        # An artifact refuses some of the names that a subject may give a file.
        if [ "$code" != 0 ] && [ -d "$folder/records" ]; then tar -czf "$folder/records.tar.gz" -C "$folder" records; fi
        exit "$code"

    - name: Show the findings in code scanning
      if: ${{ !cancelled() && inputs.upload == 'true' && steps.vet.outputs.sarif != '' }}
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ steps.vet.outputs.sarif }}
        category: ${{ inputs.name }}

    - name: Keep the page, and the records of a failed vet
      if: ${{ !cancelled() && steps.vet.outputs.sarif != '' }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.name }}
        path: |
          ${{ steps.vet.outputs.folder }}/report.html
          ${{ steps.vet.outputs.folder }}/records.tar.gz
