#!/bin/sh
# A shell step that waits for approval. Serve an App with a "deploys" policy, then: sh gate_shell.sh 2.4
version=${1:?give a version}

interlock ask deploys "Deploy billing to production" --detail "version=$version" --timeout 3600 &&
    echo "deploying billing $version" # your deploy goes here
