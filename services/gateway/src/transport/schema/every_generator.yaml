# The spec of an ApplicationSet that uses every field, for the test of the wire format.
goTemplate: true
goTemplateOptions: [missingkey=error]
applyNestedSelectors: true
templatePatch: 'spec: {}'
syncPolicy: {preserveResourcesOnDeletion: true, applicationsSync: create-update}
preservedFields: {annotations: [a], labels: [b]}
ignoreApplicationDifferences: [{name: web, jsonPointers: [/spec/source], jqPathExpressions: [.spec.info]}]
strategy:
  type: RollingSync
  deletionOrder: Reverse
  rollingSync:
    steps:
      - {matchExpressions: [{key: env, operator: In, values: [test]}], maxUpdate: 0}
      - {maxUpdate: 25%}
template:
  metadata: {name: '{{.name}}', namespace: team, labels: {a: b}, annotations: {c: d}, finalizers: [e]}
  spec: {project: team, source: {repoURL: r, path: p}, destination: {name: in-cluster}}
generators:
  - list: {elements: [{name: a, size: 2, tags: [x, null]}], elementsYaml: '[]'}
    selector: {matchLabels: {a: b}, matchExpressions: [{key: c, operator: Exists}]}
  - clusters: {}
  - clusters:
      selector: {matchLabels: {env: prod}}
      values: {a: b, empty: ''}
      flatList: true
      template: {metadata: {name: other}, spec: {project: '', destination: {}}}
  - git: {repoURL: r, revision: '', directories: [{path: a, exclude: true}], files: [{path: b}], requeueAfterSeconds: 0, pathParamPrefix: c, values: {a: b}}
  - clusterDecisionResource: {configMapRef: a, name: b, requeueAfterSeconds: 5, labelSelector: {matchLabels: {a: b}}, values: {a: b}}
  - plugin: {configMapRef: {name: a}, input: {parameters: {zone: eu, sizes: [1, 2]}}, requeueAfterSeconds: 5, values: {a: b}}
  - matrix:
      generators:
        - {git: {repoURL: r, revision: HEAD}, selector: {matchLabels: {a: b}}}
        - merge: {mergeKeys: [name], generators: [{clusters: {}}, {list: {elements: []}}]}
  - merge:
      mergeKeys: [name]
      generators: [{list: {elements: []}}, {matrix: {generators: [{clusters: {}}]}}, {plugin: {configMapRef: {name: a}}}]
  - scmProvider:
      github: {organization: a, api: b, tokenRef: {secretName: s, key: k}, appSecretName: c, allBranches: true, excludeArchivedRepos: true}
      gitlab: {group: a, includeSubgroups: true, api: b, tokenRef: {secretName: s, key: k}, allBranches: true, insecure: true, includeSharedProjects: false, topic: c, caRef: {configMapName: m, key: k}, includeArchivedRepos: true}
      gitea: {owner: a, api: b, tokenRef: {secretName: s, key: k}, allBranches: true, insecure: true, excludeArchivedRepos: true}
      bitbucket: {owner: a, user: b, appPasswordRef: {secretName: s, key: k}, allBranches: true}
      bitbucketServer: {project: a, api: b, basicAuth: {username: u, passwordRef: {secretName: s, key: k}}, bearerToken: {tokenRef: {secretName: s, key: k}}, allBranches: true, insecure: true, caRef: {configMapName: m, key: k}}
      azureDevOps: {organization: a, api: b, teamProject: c, accessTokenRef: {secretName: s, key: k}, allBranches: true}
      awsCodeCommit: {tagFilters: [{key: a, value: b}], role: c, region: d, allBranches: true}
      filters: [{repositoryMatch: a, pathsExist: [b], pathsDoNotExist: [c], labelMatch: d, branchMatch: ''}]
      cloneProtocol: https
      requeueAfterSeconds: 5
      values: {a: b}
  - pullRequest:
      github: {owner: a, repo: b, api: c, tokenRef: {secretName: s, key: k}, appSecretName: d, labels: [e]}
      gitlab: {project: a, api: b, tokenRef: {secretName: s, key: k}, labels: [c], pullRequestState: opened, insecure: true, caRef: {configMapName: m, key: k}}
      gitea: {owner: a, repo: b, api: c, tokenRef: {secretName: s, key: k}, insecure: true, labels: [d]}
      bitbucket: {owner: a, repo: b, api: c, basicAuth: {username: u, passwordRef: {secretName: s, key: k}}, bearerToken: {tokenRef: {secretName: s, key: k}}}
      bitbucketServer: {project: a, repo: b, api: c, basicAuth: {username: u, passwordRef: {secretName: s, key: k}}, bearerToken: {tokenRef: {secretName: s, key: k}}, insecure: true, caRef: {configMapName: m, key: k}}
      azuredevops: {organization: a, project: b, repo: c, api: d, tokenRef: {secretName: s, key: k}, labels: [e]}
      filters: [{branchMatch: a, targetBranchMatch: b, titleMatch: c}]
      requeueAfterSeconds: 5
      continueOnRepoNotFoundError: true
      values: {a: b}
