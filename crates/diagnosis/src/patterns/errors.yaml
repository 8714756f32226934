patterns:
  - code: bus-stalled
    match: ['^NATS (does not answer|refuses to store events)']
    cause: NATS does not store Swell's events, so no commit is deployed and no status is renewed.
    next: Make room on the disk under NATS, and restart it if it hangs. Swell catches up by itself.
  - code: too-large
    match: ['^(it|its status) is too large for NATS', '^the spec is too large']
    cause: The Application is too large.
    next: Split it, or move inline values to a file.
  - code: cluster-unattended
    match: ['^cluster (?<server>\S+): its state is not known, because (?<why>[^:]+): (?<next>.*)']
    cause: "Nothing reports on the cluster ${server}: ${why}."
    next: "To bring it back: ${next}."
  - code: cluster-unreachable
    match: ['^cluster (?<server>\S+): .*cannot reach the API server']
    cause: The cluster ${server} cannot be reached.
    next: Check that its API server runs, and the network between it and Swell. Syncs resume by themselves.
  - code: cluster-unusable
    match: ['^cluster (?<server>\S+): ']
    cause: The cluster ${server} cannot be used.
    next: Check the credentials in its cluster Secret, and their rights.
  - code: cluster-unknown
    match: ['cluster "(?<name>[^"]+)" not found', 'there are no clusters with (the|this) name:? "?(?<name>[^" ]+)']
    cause: No cluster is registered as ${name}.
    next: Correct spec.destination, or register the cluster with `swell cluster add`.
  - code: project-missing
    match: ['referencing project (?<name>\S+) which does not exist']
    cause: The project ${name} does not exist.
    next: Correct spec.project, or create the project.
  - code: project-refuses
    match: ["resource (?<group>[^: ]*):(?<kind>\\S+) is not permitted in project '?(?<project>[a-z0-9.-]*[a-z0-9])"]
    cause: The project ${project} does not allow the kind ${kind}.
    next: Take it out of Git, or have the project's owner change its resource whitelist or blacklist.
  - code: project-refuses
    match:
      - "namespace '(?<namespace>[^']*)' do not match any of the allowed destinations in project '(?<project>[^']+)'"
      - "namespace (?<namespace>\\S+) is not permitted in project '(?<project>[^']+)'"
    cause: The project ${project} does not allow the namespace "${namespace}" on this cluster.
    next: Deploy elsewhere, or have the project's owner add it to the project's destinations.
  - code: project-refuses
    match: ["in namespace '(?<namespace>[^']+)' is not permitted to use project '(?<project>[^']+)'"]
    cause: The project ${project} takes no Applications from the namespace ${namespace}.
    next: Have the project's owner add it to sourceNamespaces.
  - code: project-refuses
    match: ["(?<url>\\S+) is not permitted in project '?(?<project>[a-z0-9.-]*[a-z0-9])"]
    cause: The project ${project} does not allow the repository ${url}.
    next: Have the project's owner add it to sourceRepos.
  - code: path-missing
    match: ['the path (?<path>.+) does not exist at', '(?<path>\S+): app path does not exist']
    cause: The repository has no folder ${path} at the target revision.
    next: Correct the source's path, or commit the folder.
  - code: revision-missing
    match: ['(?<url>\S+) has no branch or tag that matches (?<revision>\S+)']
    cause: ${url} has no branch or tag ${revision}.
    next: Correct the source's targetRevision, or push it.
  - code: repository-refuses
    match: ['cannot [a-z ]+ (?<url>\S+): .*(needs credentials|Authentication failed|Permission denied|needs a repository Secret|host key|40[13])']
    cause: ${url} does not let Swell in.
    next: Check the URL, and its credentials and host key. `swell repo add` stores credentials.
  - code: repository-unreachable
    match: ['cannot (reach|read|fetch|list) (?<url>\S+://\S+|\S+@\S+): ']
    cause: ${url} cannot be read.
    next: Check the URL, and that its server can be reached from the repo-watcher. Swell keeps trying.
  - code: needs-quotes
    match: ['(?<field>metadata\.\S+) must be a string: put']
    cause: A value must be text, and YAML read it as a number or as true or false.
    next: Put the value of ${field} in quotes. In a chart, add `| quote`.
  - code: render-failed
    match:
      - '(?<file>[^\s(:]+\.(ya?ml|json|tpl|jsonnet|libsonnet))(:|,? line |: line )(?<line>\d+)'
    cause: The manifests cannot be rendered, because of line ${line} of ${file}.
    next: Correct the file. `swell render` shows the same error without a cluster.
