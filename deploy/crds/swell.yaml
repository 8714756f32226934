apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: swell
  name: applications.argoproj.io
spec:
  group: argoproj.io
  names:
    kind: Application
    listKind: ApplicationList
    plural: applications
    shortNames:
    - app
    - apps
    singular: application
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: ".status.sync.status"
      name: Sync Status
      priority: 0
      type: string
    - jsonPath: ".status.health.status"
      name: Health Status
      priority: 0
      type: string
    - jsonPath: ".status.sync.revision"
      name: Revision
      priority: 10
      type: string
    - jsonPath: ".spec.project"
      name: Project
      priority: 10
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          operation:
            description: A request to sync. Swell removes it when the sync has ended.
            properties:
              info:
                items:
                  description: Holds a name and a value that are shown to people.
                  properties:
                    name:
                      type: string
                    value:
                      type: string
                  type: object
                type: array
              initiatedBy:
                description: Says who asked for an operation.
                properties:
                  automated:
                    type: boolean
                  username:
                    type: string
                type: object
              retry:
                description: Says how often a failed sync is retried.
                properties:
                  backoff:
                    description: Sets the delay between retries.
                    properties:
                      duration:
                        type: string
                      factor:
                        type: integer
                      maxDuration:
                        type: string
                    type: object
                  limit:
                    description: Negative means for ever.
                    type: integer
                  refresh:
                    description: Retry with the newest revision instead of the one that failed.
                    type: boolean
                type: object
              sync:
                description: Says what to sync, and how.
                properties:
                  autoHealAttemptsCount:
                    type: integer
                  dryRun:
                    type: boolean
                  manifests:
                    description: Manifests to use instead of the sources.
                    items:
                      type: string
                    type: array
                  prune:
                    type: boolean
                  resources:
                    description: Sync only these objects, and run no hooks.
                    items:
                      description: Names one object of a partial sync.
                      properties:
                        group:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          description: Empty selects the name in any namespace.
                          type: string
                      type: object
                    type: array
                  revision:
                    description: Overrides the source's targetRevision.
                    type: string
                  revisions:
                    items:
                      type: string
                    type: array
                  source:
                    description: Overrides the spec's source, as a rollback does.
                    properties:
                      chart:
                        description: The chart's name, when repoURL is a Helm repository.
                        type: string
                      directory:
                        description: Options for a folder of YAML, JSON and Jsonnet files.
                        properties:
                          disableExtensionFilter:
                            description: Reads files whatever their extension.
                            type: boolean
                          exclude:
                            description: A glob of paths to leave out. Beats `include`.
                            type: string
                          include:
                            description: A glob of the only paths to read.
                            type: string
                          jsonnet:
                            description: Holds the variables and library paths for Jsonnet files.
                            properties:
                              extVars:
                                description: Values for `std.extVar`.
                                items:
                                  description: Sets a Jsonnet variable to a string or to code.
                                  properties:
                                    code:
                                      description: The value is Jsonnet code, not a string.
                                      type: boolean
                                    name:
                                      type: string
                                    value:
                                      type: string
                                  type: object
                                type: array
                              libs:
                                description: Folders searched for imports, from the repository's root.
                                items:
                                  type: string
                                type: array
                              tlas:
                                description: Top-level arguments.
                                items:
                                  description: Sets a Jsonnet variable to a string or to code.
                                  properties:
                                    code:
                                      description: The value is Jsonnet code, not a string.
                                      type: boolean
                                    name:
                                      type: string
                                    value:
                                      type: string
                                  type: object
                                type: array
                            type: object
                          recurse:
                            description: Reads subfolders too.
                            type: boolean
                        type: object
                      helm:
                        description: Options for `helm template`.
                        properties:
                          apiVersions:
                            description: Defaults to what the destination cluster serves.
                            items:
                              type: string
                            type: array
                          fileParameters:
                            description: Single values that are the content of a file.
                            items:
                              description: Sets one Helm value from a file, as `--set-file` does.
                              properties:
                                name:
                                  type: string
                                path:
                                  type: string
                              type: object
                            type: array
                          ignoreMissingValueFiles:
                            type: boolean
                          kubeVersion:
                            description: Defaults to the destination cluster's version.
                            type: string
                          namespace:
                            description: Defaults to the destination's namespace.
                            type: string
                          parameters:
                            description: Single values, which beat every file.
                            items:
                              description: Sets one Helm value, as `--set` does.
                              properties:
                                forceString:
                                  description: Keeps a value such as `true` or `3` a string.
                                  type: boolean
                                name:
                                  type: string
                                value:
                                  type: string
                              type: object
                            type: array
                          passCredentials:
                            description: Sends the repository's credentials to other hosts that its index names.
                            type: boolean
                          releaseName:
                            description: Defaults to the Application's name.
                            type: string
                          skipCrds:
                            description: Leaves out the chart's crds folder.
                            type: boolean
                          skipSchemaValidation:
                            type: boolean
                          skipTests:
                            type: boolean
                          valueFiles:
                            description: Value files, from the chart's folder; a later one wins.
                            items:
                              type: string
                            type: array
                          values:
                            description: Values as YAML text, applied after valueFiles.
                            type: string
                          valuesObject:
                            description: Values as an object. Replaces `values`.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          version:
                            description: The major version of Helm.
                            type: string
                        type: object
                      kustomize:
                        description: Edits made to the kustomization before `kustomize build`.
                        properties:
                          apiVersions:
                            description: For helmCharts. Defaults to what the destination cluster serves.
                            items:
                              type: string
                            type: array
                          commonAnnotations:
                            additionalProperties:
                              type: string
                            type: object
                          commonAnnotationsEnvsubst:
                            description: Expands build variables in commonAnnotations.
                            type: boolean
                          commonLabels:
                            additionalProperties:
                              type: string
                            type: object
                          components:
                            description: Appended to the kustomization's own.
                            items:
                              type: string
                            type: array
                          forceCommonAnnotations:
                            description: Overwrites annotations that the kustomization already sets.
                            type: boolean
                          forceCommonLabels:
                            description: Overwrites labels that the kustomization already sets.
                            type: boolean
                          ignoreMissingComponents:
                            type: boolean
                          images:
                            description: Each is `[old=]name[:tag|@digest]`.
                            items:
                              type: string
                            type: array
                          kubeVersion:
                            description: For helmCharts. Defaults to the destination cluster's version.
                            type: string
                          labelIncludeTemplates:
                            description: With labelWithoutSelector, still labels Pod templates.
                            type: boolean
                          labelWithoutSelector:
                            description: Keeps commonLabels out of selectors.
                            type: boolean
                          namePrefix:
                            type: string
                          nameSuffix:
                            type: string
                          namespace:
                            type: string
                          patches:
                            description: Appended to the kustomization's own.
                            items:
                              description: Adds a patch to the kustomization.
                              properties:
                                options:
                                  additionalProperties:
                                    type: boolean
                                  type: object
                                patch:
                                  type: string
                                path:
                                  type: string
                                target:
                                  description: Selects the objects that a patch applies to.
                                  properties:
                                    annotationSelector:
                                      type: string
                                    group:
                                      type: string
                                    kind:
                                      type: string
                                    labelSelector:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                    version:
                                      type: string
                                  type: object
                              type: object
                            type: array
                          replicas:
                            items:
                              description: Overrides a workload's number of replicas.
                              properties:
                                count:
                                  x-kubernetes-int-or-string: true
                                name:
                                  description: The workload's name.
                                  type: string
                              type: object
                            type: array
                          version:
                            description: Picks the program that `kustomize.path.<version>` names in argocd-cm.
                            type: string
                        type: object
                      name:
                        description: A name for people; it does not affect the manifests.
                        type: string
                      path:
                        description: The folder to render, from the repository's root.
                        type: string
                      plugin:
                        description: Options for a config management plugin.
                        properties:
                          env:
                            description: Each reaches the plugin as `ARGOCD_ENV_<name>`.
                            items:
                              description: Sets an environment variable for a plugin.
                              properties:
                                name:
                                  type: string
                                value:
                                  type: string
                              type: object
                            type: array
                          name:
                            description: Empty lets the plugins' discovery rules choose.
                            type: string
                          parameters:
                            items:
                              description: Gives a plugin a string, a map or a list.
                              properties:
                                array:
                                  items:
                                    type: string
                                  type: array
                                map:
                                  additionalProperties:
                                    type: string
                                  type: object
                                name:
                                  type: string
                                string:
                                  type: string
                              type: object
                            type: array
                        type: object
                      ref:
                        description: Lets the other sources name this repository's files as `$<ref>/path`.
                        type: string
                      repoURL:
                        description: The Git repository, Helm repository or OCI repository.
                        type: string
                      tagPrefix:
                        description: Only tags with this prefix are matched, without it, against a semver range.
                        type: string
                      targetRevision:
                        description: A branch, tag, commit, chart version or semver range. Empty means HEAD.
                        type: string
                    type: object
                  sources:
                    items:
                      description: A folder of a Git repository, a Helm chart or an OCI artifact, and how to render it.
                      properties:
                        chart:
                          description: The chart's name, when repoURL is a Helm repository.
                          type: string
                        directory:
                          description: Options for a folder of YAML, JSON and Jsonnet files.
                          properties:
                            disableExtensionFilter:
                              description: Reads files whatever their extension.
                              type: boolean
                            exclude:
                              description: A glob of paths to leave out. Beats `include`.
                              type: string
                            include:
                              description: A glob of the only paths to read.
                              type: string
                            jsonnet:
                              description: Holds the variables and library paths for Jsonnet files.
                              properties:
                                extVars:
                                  description: Values for `std.extVar`.
                                  items:
                                    description: Sets a Jsonnet variable to a string or to code.
                                    properties:
                                      code:
                                        description: The value is Jsonnet code, not a string.
                                        type: boolean
                                      name:
                                        type: string
                                      value:
                                        type: string
                                    type: object
                                  type: array
                                libs:
                                  description: Folders searched for imports, from the repository's root.
                                  items:
                                    type: string
                                  type: array
                                tlas:
                                  description: Top-level arguments.
                                  items:
                                    description: Sets a Jsonnet variable to a string or to code.
                                    properties:
                                      code:
                                        description: The value is Jsonnet code, not a string.
                                        type: boolean
                                      name:
                                        type: string
                                      value:
                                        type: string
                                    type: object
                                  type: array
                              type: object
                            recurse:
                              description: Reads subfolders too.
                              type: boolean
                          type: object
                        helm:
                          description: Options for `helm template`.
                          properties:
                            apiVersions:
                              description: Defaults to what the destination cluster serves.
                              items:
                                type: string
                              type: array
                            fileParameters:
                              description: Single values that are the content of a file.
                              items:
                                description: Sets one Helm value from a file, as `--set-file` does.
                                properties:
                                  name:
                                    type: string
                                  path:
                                    type: string
                                type: object
                              type: array
                            ignoreMissingValueFiles:
                              type: boolean
                            kubeVersion:
                              description: Defaults to the destination cluster's version.
                              type: string
                            namespace:
                              description: Defaults to the destination's namespace.
                              type: string
                            parameters:
                              description: Single values, which beat every file.
                              items:
                                description: Sets one Helm value, as `--set` does.
                                properties:
                                  forceString:
                                    description: Keeps a value such as `true` or `3` a string.
                                    type: boolean
                                  name:
                                    type: string
                                  value:
                                    type: string
                                type: object
                              type: array
                            passCredentials:
                              description: Sends the repository's credentials to other hosts that its index names.
                              type: boolean
                            releaseName:
                              description: Defaults to the Application's name.
                              type: string
                            skipCrds:
                              description: Leaves out the chart's crds folder.
                              type: boolean
                            skipSchemaValidation:
                              type: boolean
                            skipTests:
                              type: boolean
                            valueFiles:
                              description: Value files, from the chart's folder; a later one wins.
                              items:
                                type: string
                              type: array
                            values:
                              description: Values as YAML text, applied after valueFiles.
                              type: string
                            valuesObject:
                              description: Values as an object. Replaces `values`.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            version:
                              description: The major version of Helm.
                              type: string
                          type: object
                        kustomize:
                          description: Edits made to the kustomization before `kustomize build`.
                          properties:
                            apiVersions:
                              description: For helmCharts. Defaults to what the destination cluster serves.
                              items:
                                type: string
                              type: array
                            commonAnnotations:
                              additionalProperties:
                                type: string
                              type: object
                            commonAnnotationsEnvsubst:
                              description: Expands build variables in commonAnnotations.
                              type: boolean
                            commonLabels:
                              additionalProperties:
                                type: string
                              type: object
                            components:
                              description: Appended to the kustomization's own.
                              items:
                                type: string
                              type: array
                            forceCommonAnnotations:
                              description: Overwrites annotations that the kustomization already sets.
                              type: boolean
                            forceCommonLabels:
                              description: Overwrites labels that the kustomization already sets.
                              type: boolean
                            ignoreMissingComponents:
                              type: boolean
                            images:
                              description: Each is `[old=]name[:tag|@digest]`.
                              items:
                                type: string
                              type: array
                            kubeVersion:
                              description: For helmCharts. Defaults to the destination cluster's version.
                              type: string
                            labelIncludeTemplates:
                              description: With labelWithoutSelector, still labels Pod templates.
                              type: boolean
                            labelWithoutSelector:
                              description: Keeps commonLabels out of selectors.
                              type: boolean
                            namePrefix:
                              type: string
                            nameSuffix:
                              type: string
                            namespace:
                              type: string
                            patches:
                              description: Appended to the kustomization's own.
                              items:
                                description: Adds a patch to the kustomization.
                                properties:
                                  options:
                                    additionalProperties:
                                      type: boolean
                                    type: object
                                  patch:
                                    type: string
                                  path:
                                    type: string
                                  target:
                                    description: Selects the objects that a patch applies to.
                                    properties:
                                      annotationSelector:
                                        type: string
                                      group:
                                        type: string
                                      kind:
                                        type: string
                                      labelSelector:
                                        type: string
                                      name:
                                        type: string
                                      namespace:
                                        type: string
                                      version:
                                        type: string
                                    type: object
                                type: object
                              type: array
                            replicas:
                              items:
                                description: Overrides a workload's number of replicas.
                                properties:
                                  count:
                                    x-kubernetes-int-or-string: true
                                  name:
                                    description: The workload's name.
                                    type: string
                                type: object
                              type: array
                            version:
                              description: Picks the program that `kustomize.path.<version>` names in argocd-cm.
                              type: string
                          type: object
                        name:
                          description: A name for people; it does not affect the manifests.
                          type: string
                        path:
                          description: The folder to render, from the repository's root.
                          type: string
                        plugin:
                          description: Options for a config management plugin.
                          properties:
                            env:
                              description: Each reaches the plugin as `ARGOCD_ENV_<name>`.
                              items:
                                description: Sets an environment variable for a plugin.
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                type: object
                              type: array
                            name:
                              description: Empty lets the plugins' discovery rules choose.
                              type: string
                            parameters:
                              items:
                                description: Gives a plugin a string, a map or a list.
                                properties:
                                  array:
                                    items:
                                      type: string
                                    type: array
                                  map:
                                    additionalProperties:
                                      type: string
                                    type: object
                                  name:
                                    type: string
                                  string:
                                    type: string
                                type: object
                              type: array
                          type: object
                        ref:
                          description: Lets the other sources name this repository's files as `$<ref>/path`.
                          type: string
                        repoURL:
                          description: The Git repository, Helm repository or OCI repository.
                          type: string
                        tagPrefix:
                          description: Only tags with this prefix are matched, without it, against a semver range.
                          type: string
                        targetRevision:
                          description: A branch, tag, commit, chart version or semver range. Empty means HEAD.
                          type: string
                      type: object
                    type: array
                  syncOptions:
                    items:
                      type: string
                    type: array
                  syncStrategy:
                    description: Chooses between a sync with hooks and a plain apply.
                    properties:
                      apply:
                        description: Run no hooks.
                        properties:
                          force:
                            description: Delete and create again an object that cannot be changed in place.
                            type: boolean
                        type: object
                      hook:
                        description: Says whether an object that cannot be patched is deleted and created again.
                        properties:
                          force:
                            description: Delete and create again an object that cannot be changed in place.
                            type: boolean
                        type: object
                    type: object
                type: object
            type: object
          spec:
            description: What to deploy, where, and when.
            properties:
              destination:
                description: A cluster, by `server` or by `name`, and the namespace for manifests that name none.
                properties:
                  name:
                    type: string
                  namespace:
                    type: string
                  server:
                    type: string
                type: object
              ignoreDifferences:
                items:
                  description: Fields whose live value is not drift.
                  properties:
                    group:
                      type: string
                    jqPathExpressions:
                      items:
                        type: string
                      type: array
                    jsonPointers:
                      items:
                        type: string
                      type: array
                    kind:
                      type: string
                    managedFieldsManagers:
                      items:
                        type: string
                      type: array
                    name:
                      type: string
                    namespace:
                      type: string
                  type: object
                type: array
              info:
                items:
                  description: Holds a name and a value that are shown to people.
                  properties:
                    name:
                      type: string
                    value:
                      type: string
                  type: object
                type: array
              project:
                description: The AppProject that bounds this Application.
                type: string
              revisionHistoryLimit:
                description: How many past syncs to keep. 10 by default.
                type: integer
              source:
                description: A folder of a Git repository, a Helm chart or an OCI artifact, and how to render it.
                properties:
                  chart:
                    description: The chart's name, when repoURL is a Helm repository.
                    type: string
                  directory:
                    description: Options for a folder of YAML, JSON and Jsonnet files.
                    properties:
                      disableExtensionFilter:
                        description: Reads files whatever their extension.
                        type: boolean
                      exclude:
                        description: A glob of paths to leave out. Beats `include`.
                        type: string
                      include:
                        description: A glob of the only paths to read.
                        type: string
                      jsonnet:
                        description: Holds the variables and library paths for Jsonnet files.
                        properties:
                          extVars:
                            description: Values for `std.extVar`.
                            items:
                              description: Sets a Jsonnet variable to a string or to code.
                              properties:
                                code:
                                  description: The value is Jsonnet code, not a string.
                                  type: boolean
                                name:
                                  type: string
                                value:
                                  type: string
                              type: object
                            type: array
                          libs:
                            description: Folders searched for imports, from the repository's root.
                            items:
                              type: string
                            type: array
                          tlas:
                            description: Top-level arguments.
                            items:
                              description: Sets a Jsonnet variable to a string or to code.
                              properties:
                                code:
                                  description: The value is Jsonnet code, not a string.
                                  type: boolean
                                name:
                                  type: string
                                value:
                                  type: string
                              type: object
                            type: array
                        type: object
                      recurse:
                        description: Reads subfolders too.
                        type: boolean
                    type: object
                  helm:
                    description: Options for `helm template`.
                    properties:
                      apiVersions:
                        description: Defaults to what the destination cluster serves.
                        items:
                          type: string
                        type: array
                      fileParameters:
                        description: Single values that are the content of a file.
                        items:
                          description: Sets one Helm value from a file, as `--set-file` does.
                          properties:
                            name:
                              type: string
                            path:
                              type: string
                          type: object
                        type: array
                      ignoreMissingValueFiles:
                        type: boolean
                      kubeVersion:
                        description: Defaults to the destination cluster's version.
                        type: string
                      namespace:
                        description: Defaults to the destination's namespace.
                        type: string
                      parameters:
                        description: Single values, which beat every file.
                        items:
                          description: Sets one Helm value, as `--set` does.
                          properties:
                            forceString:
                              description: Keeps a value such as `true` or `3` a string.
                              type: boolean
                            name:
                              type: string
                            value:
                              type: string
                          type: object
                        type: array
                      passCredentials:
                        description: Sends the repository's credentials to other hosts that its index names.
                        type: boolean
                      releaseName:
                        description: Defaults to the Application's name.
                        type: string
                      skipCrds:
                        description: Leaves out the chart's crds folder.
                        type: boolean
                      skipSchemaValidation:
                        type: boolean
                      skipTests:
                        type: boolean
                      valueFiles:
                        description: Value files, from the chart's folder; a later one wins.
                        items:
                          type: string
                        type: array
                      values:
                        description: Values as YAML text, applied after valueFiles.
                        type: string
                      valuesObject:
                        description: Values as an object. Replaces `values`.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      version:
                        description: The major version of Helm.
                        type: string
                    type: object
                  kustomize:
                    description: Edits made to the kustomization before `kustomize build`.
                    properties:
                      apiVersions:
                        description: For helmCharts. Defaults to what the destination cluster serves.
                        items:
                          type: string
                        type: array
                      commonAnnotations:
                        additionalProperties:
                          type: string
                        type: object
                      commonAnnotationsEnvsubst:
                        description: Expands build variables in commonAnnotations.
                        type: boolean
                      commonLabels:
                        additionalProperties:
                          type: string
                        type: object
                      components:
                        description: Appended to the kustomization's own.
                        items:
                          type: string
                        type: array
                      forceCommonAnnotations:
                        description: Overwrites annotations that the kustomization already sets.
                        type: boolean
                      forceCommonLabels:
                        description: Overwrites labels that the kustomization already sets.
                        type: boolean
                      ignoreMissingComponents:
                        type: boolean
                      images:
                        description: Each is `[old=]name[:tag|@digest]`.
                        items:
                          type: string
                        type: array
                      kubeVersion:
                        description: For helmCharts. Defaults to the destination cluster's version.
                        type: string
                      labelIncludeTemplates:
                        description: With labelWithoutSelector, still labels Pod templates.
                        type: boolean
                      labelWithoutSelector:
                        description: Keeps commonLabels out of selectors.
                        type: boolean
                      namePrefix:
                        type: string
                      nameSuffix:
                        type: string
                      namespace:
                        type: string
                      patches:
                        description: Appended to the kustomization's own.
                        items:
                          description: Adds a patch to the kustomization.
                          properties:
                            options:
                              additionalProperties:
                                type: boolean
                              type: object
                            patch:
                              type: string
                            path:
                              type: string
                            target:
                              description: Selects the objects that a patch applies to.
                              properties:
                                annotationSelector:
                                  type: string
                                group:
                                  type: string
                                kind:
                                  type: string
                                labelSelector:
                                  type: string
                                name:
                                  type: string
                                namespace:
                                  type: string
                                version:
                                  type: string
                              type: object
                          type: object
                        type: array
                      replicas:
                        items:
                          description: Overrides a workload's number of replicas.
                          properties:
                            count:
                              x-kubernetes-int-or-string: true
                            name:
                              description: The workload's name.
                              type: string
                          type: object
                        type: array
                      version:
                        description: Picks the program that `kustomize.path.<version>` names in argocd-cm.
                        type: string
                    type: object
                  name:
                    description: A name for people; it does not affect the manifests.
                    type: string
                  path:
                    description: The folder to render, from the repository's root.
                    type: string
                  plugin:
                    description: Options for a config management plugin.
                    properties:
                      env:
                        description: Each reaches the plugin as `ARGOCD_ENV_<name>`.
                        items:
                          description: Sets an environment variable for a plugin.
                          properties:
                            name:
                              type: string
                            value:
                              type: string
                          type: object
                        type: array
                      name:
                        description: Empty lets the plugins' discovery rules choose.
                        type: string
                      parameters:
                        items:
                          description: Gives a plugin a string, a map or a list.
                          properties:
                            array:
                              items:
                                type: string
                              type: array
                            map:
                              additionalProperties:
                                type: string
                              type: object
                            name:
                              type: string
                            string:
                              type: string
                          type: object
                        type: array
                    type: object
                  ref:
                    description: Lets the other sources name this repository's files as `$<ref>/path`.
                    type: string
                  repoURL:
                    description: The Git repository, Helm repository or OCI repository.
                    type: string
                  tagPrefix:
                    description: Only tags with this prefix are matched, without it, against a semver range.
                    type: string
                  targetRevision:
                    description: A branch, tag, commit, chart version or semver range. Empty means HEAD.
                    type: string
                type: object
              sourceHydrator:
                description: Renders a source into a Git branch, and syncs from there. Overrides `source` and `sources`.
                properties:
                  drySource:
                    description: The folder of a Git repository that is rendered, and how.
                    properties:
                      directory:
                        description: Options for a folder of YAML, JSON and Jsonnet files.
                        properties:
                          disableExtensionFilter:
                            description: Reads files whatever their extension.
                            type: boolean
                          exclude:
                            description: A glob of paths to leave out. Beats `include`.
                            type: string
                          include:
                            description: A glob of the only paths to read.
                            type: string
                          jsonnet:
                            description: Holds the variables and library paths for Jsonnet files.
                            properties:
                              extVars:
                                description: Values for `std.extVar`.
                                items:
                                  description: Sets a Jsonnet variable to a string or to code.
                                  properties:
                                    code:
                                      description: The value is Jsonnet code, not a string.
                                      type: boolean
                                    name:
                                      type: string
                                    value:
                                      type: string
                                  type: object
                                type: array
                              libs:
                                description: Folders searched for imports, from the repository's root.
                                items:
                                  type: string
                                type: array
                              tlas:
                                description: Top-level arguments.
                                items:
                                  description: Sets a Jsonnet variable to a string or to code.
                                  properties:
                                    code:
                                      description: The value is Jsonnet code, not a string.
                                      type: boolean
                                    name:
                                      type: string
                                    value:
                                      type: string
                                  type: object
                                type: array
                            type: object
                          recurse:
                            description: Reads subfolders too.
                            type: boolean
                        type: object
                      helm:
                        description: Options for `helm template`.
                        properties:
                          apiVersions:
                            description: Defaults to what the destination cluster serves.
                            items:
                              type: string
                            type: array
                          fileParameters:
                            description: Single values that are the content of a file.
                            items:
                              description: Sets one Helm value from a file, as `--set-file` does.
                              properties:
                                name:
                                  type: string
                                path:
                                  type: string
                              type: object
                            type: array
                          ignoreMissingValueFiles:
                            type: boolean
                          kubeVersion:
                            description: Defaults to the destination cluster's version.
                            type: string
                          namespace:
                            description: Defaults to the destination's namespace.
                            type: string
                          parameters:
                            description: Single values, which beat every file.
                            items:
                              description: Sets one Helm value, as `--set` does.
                              properties:
                                forceString:
                                  description: Keeps a value such as `true` or `3` a string.
                                  type: boolean
                                name:
                                  type: string
                                value:
                                  type: string
                              type: object
                            type: array
                          passCredentials:
                            description: Sends the repository's credentials to other hosts that its index names.
                            type: boolean
                          releaseName:
                            description: Defaults to the Application's name.
                            type: string
                          skipCrds:
                            description: Leaves out the chart's crds folder.
                            type: boolean
                          skipSchemaValidation:
                            type: boolean
                          skipTests:
                            type: boolean
                          valueFiles:
                            description: Value files, from the chart's folder; a later one wins.
                            items:
                              type: string
                            type: array
                          values:
                            description: Values as YAML text, applied after valueFiles.
                            type: string
                          valuesObject:
                            description: Values as an object. Replaces `values`.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          version:
                            description: The major version of Helm.
                            type: string
                        type: object
                      kustomize:
                        description: Edits made to the kustomization before `kustomize build`.
                        properties:
                          apiVersions:
                            description: For helmCharts. Defaults to what the destination cluster serves.
                            items:
                              type: string
                            type: array
                          commonAnnotations:
                            additionalProperties:
                              type: string
                            type: object
                          commonAnnotationsEnvsubst:
                            description: Expands build variables in commonAnnotations.
                            type: boolean
                          commonLabels:
                            additionalProperties:
                              type: string
                            type: object
                          components:
                            description: Appended to the kustomization's own.
                            items:
                              type: string
                            type: array
                          forceCommonAnnotations:
                            description: Overwrites annotations that the kustomization already sets.
                            type: boolean
                          forceCommonLabels:
                            description: Overwrites labels that the kustomization already sets.
                            type: boolean
                          ignoreMissingComponents:
                            type: boolean
                          images:
                            description: Each is `[old=]name[:tag|@digest]`.
                            items:
                              type: string
                            type: array
                          kubeVersion:
                            description: For helmCharts. Defaults to the destination cluster's version.
                            type: string
                          labelIncludeTemplates:
                            description: With labelWithoutSelector, still labels Pod templates.
                            type: boolean
                          labelWithoutSelector:
                            description: Keeps commonLabels out of selectors.
                            type: boolean
                          namePrefix:
                            type: string
                          nameSuffix:
                            type: string
                          namespace:
                            type: string
                          patches:
                            description: Appended to the kustomization's own.
                            items:
                              description: Adds a patch to the kustomization.
                              properties:
                                options:
                                  additionalProperties:
                                    type: boolean
                                  type: object
                                patch:
                                  type: string
                                path:
                                  type: string
                                target:
                                  description: Selects the objects that a patch applies to.
                                  properties:
                                    annotationSelector:
                                      type: string
                                    group:
                                      type: string
                                    kind:
                                      type: string
                                    labelSelector:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                    version:
                                      type: string
                                  type: object
                              type: object
                            type: array
                          replicas:
                            items:
                              description: Overrides a workload's number of replicas.
                              properties:
                                count:
                                  x-kubernetes-int-or-string: true
                                name:
                                  description: The workload's name.
                                  type: string
                              type: object
                            type: array
                          version:
                            description: Picks the program that `kustomize.path.<version>` names in argocd-cm.
                            type: string
                        type: object
                      path:
                        type: string
                      plugin:
                        description: Options for a config management plugin.
                        properties:
                          env:
                            description: Each reaches the plugin as `ARGOCD_ENV_<name>`.
                            items:
                              description: Sets an environment variable for a plugin.
                              properties:
                                name:
                                  type: string
                                value:
                                  type: string
                              type: object
                            type: array
                          name:
                            description: Empty lets the plugins' discovery rules choose.
                            type: string
                          parameters:
                            items:
                              description: Gives a plugin a string, a map or a list.
                              properties:
                                array:
                                  items:
                                    type: string
                                  type: array
                                map:
                                  additionalProperties:
                                    type: string
                                  type: object
                                name:
                                  type: string
                                string:
                                  type: string
                              type: object
                            type: array
                        type: object
                      repoURL:
                        type: string
                      targetRevision:
                        description: A branch, tag or commit. Empty means HEAD.
                        type: string
                    type: object
                  hydrateTo:
                    description: A branch that gets the commits in place of the sync source's. Something else must move them on.
                    properties:
                      targetBranch:
                        type: string
                    type: object
                  syncSource:
                    description: Where the rendered manifests are synced from.
                    properties:
                      path:
                        description: A folder below the repository's root.
                        type: string
                      repoURL:
                        description: Defaults to the dry source's.
                        type: string
                      targetBranch:
                        type: string
                    type: object
                type: object
              sources:
                description: Several sources, whose manifests are joined. Overrides `source`.
                items:
                  description: A folder of a Git repository, a Helm chart or an OCI artifact, and how to render it.
                  properties:
                    chart:
                      description: The chart's name, when repoURL is a Helm repository.
                      type: string
                    directory:
                      description: Options for a folder of YAML, JSON and Jsonnet files.
                      properties:
                        disableExtensionFilter:
                          description: Reads files whatever their extension.
                          type: boolean
                        exclude:
                          description: A glob of paths to leave out. Beats `include`.
                          type: string
                        include:
                          description: A glob of the only paths to read.
                          type: string
                        jsonnet:
                          description: Holds the variables and library paths for Jsonnet files.
                          properties:
                            extVars:
                              description: Values for `std.extVar`.
                              items:
                                description: Sets a Jsonnet variable to a string or to code.
                                properties:
                                  code:
                                    description: The value is Jsonnet code, not a string.
                                    type: boolean
                                  name:
                                    type: string
                                  value:
                                    type: string
                                type: object
                              type: array
                            libs:
                              description: Folders searched for imports, from the repository's root.
                              items:
                                type: string
                              type: array
                            tlas:
                              description: Top-level arguments.
                              items:
                                description: Sets a Jsonnet variable to a string or to code.
                                properties:
                                  code:
                                    description: The value is Jsonnet code, not a string.
                                    type: boolean
                                  name:
                                    type: string
                                  value:
                                    type: string
                                type: object
                              type: array
                          type: object
                        recurse:
                          description: Reads subfolders too.
                          type: boolean
                      type: object
                    helm:
                      description: Options for `helm template`.
                      properties:
                        apiVersions:
                          description: Defaults to what the destination cluster serves.
                          items:
                            type: string
                          type: array
                        fileParameters:
                          description: Single values that are the content of a file.
                          items:
                            description: Sets one Helm value from a file, as `--set-file` does.
                            properties:
                              name:
                                type: string
                              path:
                                type: string
                            type: object
                          type: array
                        ignoreMissingValueFiles:
                          type: boolean
                        kubeVersion:
                          description: Defaults to the destination cluster's version.
                          type: string
                        namespace:
                          description: Defaults to the destination's namespace.
                          type: string
                        parameters:
                          description: Single values, which beat every file.
                          items:
                            description: Sets one Helm value, as `--set` does.
                            properties:
                              forceString:
                                description: Keeps a value such as `true` or `3` a string.
                                type: boolean
                              name:
                                type: string
                              value:
                                type: string
                            type: object
                          type: array
                        passCredentials:
                          description: Sends the repository's credentials to other hosts that its index names.
                          type: boolean
                        releaseName:
                          description: Defaults to the Application's name.
                          type: string
                        skipCrds:
                          description: Leaves out the chart's crds folder.
                          type: boolean
                        skipSchemaValidation:
                          type: boolean
                        skipTests:
                          type: boolean
                        valueFiles:
                          description: Value files, from the chart's folder; a later one wins.
                          items:
                            type: string
                          type: array
                        values:
                          description: Values as YAML text, applied after valueFiles.
                          type: string
                        valuesObject:
                          description: Values as an object. Replaces `values`.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        version:
                          description: The major version of Helm.
                          type: string
                      type: object
                    kustomize:
                      description: Edits made to the kustomization before `kustomize build`.
                      properties:
                        apiVersions:
                          description: For helmCharts. Defaults to what the destination cluster serves.
                          items:
                            type: string
                          type: array
                        commonAnnotations:
                          additionalProperties:
                            type: string
                          type: object
                        commonAnnotationsEnvsubst:
                          description: Expands build variables in commonAnnotations.
                          type: boolean
                        commonLabels:
                          additionalProperties:
                            type: string
                          type: object
                        components:
                          description: Appended to the kustomization's own.
                          items:
                            type: string
                          type: array
                        forceCommonAnnotations:
                          description: Overwrites annotations that the kustomization already sets.
                          type: boolean
                        forceCommonLabels:
                          description: Overwrites labels that the kustomization already sets.
                          type: boolean
                        ignoreMissingComponents:
                          type: boolean
                        images:
                          description: Each is `[old=]name[:tag|@digest]`.
                          items:
                            type: string
                          type: array
                        kubeVersion:
                          description: For helmCharts. Defaults to the destination cluster's version.
                          type: string
                        labelIncludeTemplates:
                          description: With labelWithoutSelector, still labels Pod templates.
                          type: boolean
                        labelWithoutSelector:
                          description: Keeps commonLabels out of selectors.
                          type: boolean
                        namePrefix:
                          type: string
                        nameSuffix:
                          type: string
                        namespace:
                          type: string
                        patches:
                          description: Appended to the kustomization's own.
                          items:
                            description: Adds a patch to the kustomization.
                            properties:
                              options:
                                additionalProperties:
                                  type: boolean
                                type: object
                              patch:
                                type: string
                              path:
                                type: string
                              target:
                                description: Selects the objects that a patch applies to.
                                properties:
                                  annotationSelector:
                                    type: string
                                  group:
                                    type: string
                                  kind:
                                    type: string
                                  labelSelector:
                                    type: string
                                  name:
                                    type: string
                                  namespace:
                                    type: string
                                  version:
                                    type: string
                                type: object
                            type: object
                          type: array
                        replicas:
                          items:
                            description: Overrides a workload's number of replicas.
                            properties:
                              count:
                                x-kubernetes-int-or-string: true
                              name:
                                description: The workload's name.
                                type: string
                            type: object
                          type: array
                        version:
                          description: Picks the program that `kustomize.path.<version>` names in argocd-cm.
                          type: string
                      type: object
                    name:
                      description: A name for people; it does not affect the manifests.
                      type: string
                    path:
                      description: The folder to render, from the repository's root.
                      type: string
                    plugin:
                      description: Options for a config management plugin.
                      properties:
                        env:
                          description: Each reaches the plugin as `ARGOCD_ENV_<name>`.
                          items:
                            description: Sets an environment variable for a plugin.
                            properties:
                              name:
                                type: string
                              value:
                                type: string
                            type: object
                          type: array
                        name:
                          description: Empty lets the plugins' discovery rules choose.
                          type: string
                        parameters:
                          items:
                            description: Gives a plugin a string, a map or a list.
                            properties:
                              array:
                                items:
                                  type: string
                                type: array
                              map:
                                additionalProperties:
                                  type: string
                                type: object
                              name:
                                type: string
                              string:
                                type: string
                            type: object
                          type: array
                      type: object
                    ref:
                      description: Lets the other sources name this repository's files as `$<ref>/path`.
                      type: string
                    repoURL:
                      description: The Git repository, Helm repository or OCI repository.
                      type: string
                    tagPrefix:
                      description: Only tags with this prefix are matched, without it, against a semver range.
                      type: string
                    targetRevision:
                      description: A branch, tag, commit, chart version or semver range. Empty means HEAD.
                      type: string
                  type: object
                type: array
              syncPolicy:
                description: Says when and how the Application is synced.
                properties:
                  automated:
                    description: Turns automatic sync on, and says whether it prunes and self-heals.
                    properties:
                      allowEmpty:
                        description: Let a sync prune every object.
                        type: boolean
                      enabled:
                        type: boolean
                      prune:
                        description: Delete objects that left Git.
                        type: boolean
                      selfHeal:
                        description: Undo changes made in the cluster.
                        type: boolean
                    type: object
                  managedNamespaceMetadata:
                    description: Set on the destination namespace, with `CreateNamespace=true`.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                  retry:
                    description: Says how often a failed sync is retried.
                    properties:
                      backoff:
                        description: Sets the delay between retries.
                        properties:
                          duration:
                            type: string
                          factor:
                            type: integer
                          maxDuration:
                            type: string
                        type: object
                      limit:
                        description: Negative means for ever.
                        type: integer
                      refresh:
                        description: Retry with the newest revision instead of the one that failed.
                        type: boolean
                    type: object
                  syncOptions:
                    description: Such as `CreateNamespace=true`.
                    items:
                      type: string
                    type: array
                type: object
            type: object
          status:
            type: object
            x-kubernetes-map-type: atomic
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: swell
  name: applicationsets.argoproj.io
spec:
  group: argoproj.io
  names:
    kind: ApplicationSet
    listKind: ApplicationSetList
    plural: applicationsets
    shortNames:
    - appset
    - appsets
    singular: applicationset
  scope: Namespaced
  versions:
  - additionalPrinterColumns: []
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Applications made from one template, one for each set of parameters that the generators give.
            properties:
              applyNestedSelectors:
                description: "Has no effect: nested selectors always apply."
                type: boolean
              generators:
                description: |-
                  Each holds one of list, clusters, git, matrix, merge, pullRequest, scmProvider,
                  clusterDecisionResource and plugin, and perhaps a selector.
                items:
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              goTemplate:
                description: Use Go's text/template with Sprig instead of {{ key }}.
                type: boolean
              goTemplateOptions:
                description: Such as missingkey=error.
                items:
                  type: string
                type: array
              ignoreApplicationDifferences:
                items:
                  description: Names fields of generated Applications that the set leaves alone.
                  properties:
                    jqPathExpressions:
                      items:
                        type: string
                      type: array
                    jsonPointers:
                      items:
                        type: string
                      type: array
                    name:
                      description: One Application; empty for all.
                      type: string
                  type: object
                type: array
              preservedFields:
                description: Keys that an update leaves as they are on the Application.
                properties:
                  annotations:
                    items:
                      type: string
                    type: array
                  labels:
                    items:
                      type: string
                    type: array
                type: object
              strategy:
                description: Says in which order the set's Applications are synced and deleted.
                properties:
                  deletionOrder:
                    description: AllAtOnce or Reverse.
                    type: string
                  rollingSync:
                    description: Lists the steps of a rollout.
                    properties:
                      steps:
                        items:
                          description: Selects the Applications of one rollout step, and limits how many sync at once.
                          properties:
                            matchExpressions:
                              items:
                                description: Tests one label.
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                type: object
                              type: array
                            maxUpdate:
                              description: "How many of the step's Applications may sync at once: a count or a percentage."
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        type: array
                    type: object
                  type:
                    description: AllAtOnce or RollingSync.
                    type: string
                type: object
              syncPolicy:
                description: Limits what the set may do to its Applications.
                properties:
                  applicationsSync:
                    description: sync, create-only, create-update or create-delete.
                    type: string
                  preserveResourcesOnDeletion:
                    description: Give the Applications no resources finalizer.
                    type: boolean
                type: object
              template:
                description: An Application's metadata and spec. Each string and key is a template.
                x-kubernetes-preserve-unknown-fields: true
              templatePatch:
                description: Rendered whole, then merged over each Application.
                type: string
            type: object
          status:
            type: object
            x-kubernetes-map-type: atomic
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/managed-by: swell
  name: appprojects.argoproj.io
spec:
  group: argoproj.io
  names:
    kind: AppProject
    listKind: AppProjectList
    plural: appprojects
    shortNames:
    - appproj
    - appprojs
    singular: appproject
  scope: Namespaced
  versions:
  - additionalPrinterColumns: []
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What a group of Applications may deploy, from where, and to where.
            properties:
              clusterResourceBlacklist:
                items:
                  description: Matches objects by group, kind and optionally name. Each is a glob.
                  properties:
                    group:
                      type: string
                    kind:
                      type: string
                    name:
                      description: Empty matches every name.
                      type: string
                  type: object
                type: array
              clusterResourceWhitelist:
                items:
                  description: Matches objects by group, kind and optionally name. Each is a glob.
                  properties:
                    group:
                      type: string
                    kind:
                      type: string
                    name:
                      description: Empty matches every name.
                      type: string
                  type: object
                type: array
              description:
                type: string
              destinationServiceAccounts:
                items:
                  description: Names the service account that syncs to a destination act as.
                  properties:
                    defaultServiceAccount:
                      type: string
                    namespace:
                      type: string
                    server:
                      type: string
                  type: object
                type: array
              destinations:
                items:
                  description: A cluster, by `server` or by `name`, and the namespace for manifests that name none.
                  properties:
                    name:
                      type: string
                    namespace:
                      type: string
                    server:
                      type: string
                  type: object
                type: array
              namespaceResourceBlacklist:
                items:
                  description: Matches objects by group, kind and optionally name. Each is a glob.
                  properties:
                    group:
                      type: string
                    kind:
                      type: string
                    name:
                      description: Empty matches every name.
                      type: string
                  type: object
                type: array
              namespaceResourceWhitelist:
                description: Absent allows every kind; an empty list allows none.
                items:
                  description: Matches objects by group, kind and optionally name. Each is a glob.
                  properties:
                    group:
                      type: string
                    kind:
                      type: string
                    name:
                      description: Empty matches every name.
                      type: string
                  type: object
                type: array
              orphanedResources:
                description: Configures the reports of objects that no Application tracks.
                properties:
                  ignore:
                    items:
                      description: Matches objects by group, kind and optionally name. Each is a glob.
                      properties:
                        group:
                          type: string
                        kind:
                          type: string
                        name:
                          description: Empty matches every name.
                          type: string
                      type: object
                    type: array
                  warn:
                    type: boolean
                type: object
              permitOnlyProjectScopedClusters:
                type: boolean
              roles:
                items:
                  description: Grants permissions on the project's objects to groups and tokens.
                  properties:
                    description:
                      type: string
                    groups:
                      items:
                        type: string
                      type: array
                    jwtTokens:
                      items:
                        description: Records a token that was issued for a role.
                        properties:
                          exp:
                            type: integer
                          iat:
                            type: integer
                          id:
                            type: string
                        type: object
                      type: array
                    name:
                      type: string
                    policies:
                      items:
                        type: string
                      type: array
                  type: object
                type: array
              signatureKeys:
                description: The keys of which one must have signed each Git source. `sourceIntegrity.git` replaces them.
                items:
                  description: Names a GnuPG key that commits must be signed with.
                  properties:
                    keyID:
                      type: string
                  type: object
                type: array
              sourceIntegrity:
                description: Says what must hold of a project's sources before they are deployed.
                properties:
                  git:
                    description: Holds the policies for Git repositories. At most one may match a repository.
                    properties:
                      policies:
                        items:
                          description: Says how the commits of some repositories are verified.
                          properties:
                            gpg:
                              description: Says which commits must be signed, and with which GnuPG keys.
                              properties:
                                keys:
                                  description: Key IDs or fingerprints.
                                  items:
                                    type: string
                                  type: array
                                mode:
                                  description: "`none`, `head` or `strict`."
                                  type: string
                              type: object
                            repos:
                              items:
                                description: Matches repositories by a glob. One that starts with `!` takes its matches out of the policy.
                                properties:
                                  url:
                                    type: string
                                type: object
                              type: array
                          type: object
                        type: array
                    type: object
                type: object
              sourceNamespaces:
                items:
                  type: string
                type: array
              sourceRepos:
                items:
                  type: string
                type: array
              syncWindows:
                items:
                  description: Allows or denies syncs on a schedule.
                  properties:
                    andOperator:
                      type: boolean
                    applications:
                      items:
                        type: string
                      type: array
                    clusters:
                      items:
                        type: string
                      type: array
                    description:
                      type: string
                    duration:
                      type: string
                    kind:
                      description: "`allow` or `deny`."
                      type: string
                    manualSync:
                      type: boolean
                    namespaces:
                      items:
                        type: string
                      type: array
                    schedule:
                      description: When it opens, in five-field cron.
                      type: string
                    syncOverrun:
                      type: boolean
                    timeZone:
                      type: string
                  type: object
                type: array
            type: object
          status:
            type: object
            x-kubernetes-map-type: atomic
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
    served: true
    storage: true
