# What Argo CD says of a project, in which Swell follows it, and what tools say of a file.
patterns:
  - code: project-refuses
    match: ["resource (?<group>[^: ]*):(?<kind>\\S+) is not permitted in project '?(?<project>[a-z0-9.-]*[a-z0-9])"]
    cause: The project ${project} does not allow the kind ${kind}.
    next: Take it out of Git, or have the project's owner change its resource whitelist or blacklist.
  - code: project-refuses
    match: ["namespace (?<namespace>\\S+) is not permitted in project '(?<project>[^']+)'"]
    cause: The project ${project} does not allow the namespace "${namespace}" on this cluster.
    next: Deploy elsewhere, or have the project's owner add it to the project's destinations.
  - code: project-refuses
    match: ["(?<url>\\S+) is not permitted in project '?(?<project>[a-z0-9.-]*[a-z0-9])"]
    cause: The project ${project} does not allow the repository ${url}.
    next: Have the project's owner add it to sourceRepos.
  - code: needs-quotes
    match: ['(?<field>metadata\.\S+) must be a string: put']
    cause: A value must be text, and YAML read it as a number or as true or false.
    next: Put the value of ${field} in quotes. In a chart, add `| quote`.
  - code: render-failed
    match:
      - '(?<file>[^\s(:]+\.(ya?ml|json|tpl|jsonnet|libsonnet))(:|,? line |: line )(?<line>\d+)'
    cause: The manifests cannot be rendered, because of line ${line} of ${file}.
    next: Correct the file. `swell render` shows the same error without a cluster.
