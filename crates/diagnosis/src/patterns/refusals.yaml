# A webhook's denial may quote anything, and its failure says "dial tcp" and "not found", so those come first.
patterns:
  - code: policy-denied
    match:
      - 'admission webhook "(?<name>[^"]+)" denied the request'
      - "ValidatingAdmissionPolicy '(?<name>[^']+)'"
      - 'violates (?<name>PodSecurity "[^"]+")'
    cause: The admission policy ${name} rejects the manifest.
    next: Change the manifest as the policy asks, or ask its owner for an exception.
  - code: webhook-service-missing
    match: ['failed calling webhook "(?<name>[^"]+)".*service "(?<service>[^"]+)" not found']
    cause: The admission webhook ${name} points to the Service ${service}, which does not exist.
    next: Install the operator that serves it. If that was removed, delete its webhook configuration too.
  - code: webhook-down
    match: ['failed calling webhook "(?<name>[^"]+)"', 'conversion webhook for (?<name>\S+, Kind=\S+) failed']
    cause: The webhook ${name} does not answer, so the API server refuses what it would judge.
    next: Check that the webhook's Pods are ready and its certificate is valid.
  - code: namespace-terminating
    match: ['namespace (?<name>\S+) because it is being terminated']
    cause: The namespace ${name} is being deleted, and takes no new objects.
    next: Wait until it is gone. If it stays, `kubectl describe namespace ${name}` says what holds it.
  - code: namespace-missing
    match: ['namespaces "(?<name>[^"]+)" not found']
    cause: The namespace ${name} does not exist.
    next: Add the Namespace to Git, or CreateNamespace=true to the sync options.
  - code: annotations-too-large
    match: ['(?<field>metadata\.annotations): Too long']
    cause: The annotations are over 256 KiB in all.
    next: Move the large value into a ConfigMap. If it is kubectl's last-applied annotation, remove that from the live object.
  - code: label-too-long
    match: ['(?<field>[\w.]*[lL]abels): (Too long|Invalid value: .*no more than 63)']
    cause: A label is longer than 63 characters.
    next: Shorten it. In a chart, `trunc 63 | trimSuffix "-"` does that.
  - code: quota-exceeded
    match: ['(exceeded|failed) quota: (?<name>[^,:]+)']
    cause: The ResourceQuota ${name} does not allow it.
    next: Lower or state what the manifest asks for, or raise the quota.
  - code: rbac-forbidden
    match: ['is forbidden: User "(?<user>[^"]+)" cannot (?<verb>\S+) resource "(?<resource>[^"]+)"']
    cause: The cluster does not let ${user} ${verb} ${resource}.
    next: Bind a role with that right to ${user}, which Swell acts as.
  - code: rbac-forbidden
    match: ['user "(?<user>[^"]+)".* is attempting to grant RBAC permissions']
    cause: The manifest grants rights that ${user} does not hold.
    next: Give ${user} those rights, or the verbs escalate and bind.
  - code: field-conflict
    match: ['Apply failed with \d+ conflicts?: conflicts? with "(?<manager>[^"]+)"([^:]*:\s+(- )?(?<field>\.\S+))?']
    cause: The field manager ${manager} owns a field that the manifest sets.
    next: Take the field out of Git, or stop ${manager} from setting it. Swell's own syncs take such fields over.
  - code: unknown-field
    match: ['(?<field>\.\S+): field not declared in schema', 'unknown field "(?<field>[^"]+)"']
    cause: The kind has no field ${field}.
    next: Check its spelling and indentation. If the field is new, upgrade the CRD first.
  - code: needs-quotes
    match:
      - '(?<field>\.\S+): expected string\b'
      - 'cannot unmarshal (number|bool) into Go struct field (?<field>\S+) of type string'
    cause: A value must be text, and YAML read it as a number or as true or false.
    next: Put the value of ${field} in quotes. In a chart, add `| quote`.
  - code: immutable-field
    match:
      - '(?<field>[a-z][\w.\[\]]*): (Invalid value|Forbidden): .*(immutable|may not change|cannot change|updates to)'
      - 'field is immutable'
    cause: The manifest changes a field that cannot be changed in place.
    next: Revert the change, rename the object, or sync with Force, which deletes it and creates it again.
  - code: version-not-served
    match:
      - 'no matches for kind "(?<kind>[^"]+)" in version "(?<version>v\d\w*|[a-z]+/\w+|(networking|storage|scheduling|apiextensions|admissionregistration|certificates|discovery|rbac\.authorization|flowcontrol\.apiserver)\.k8s\.io/\w+)"'
    cause: The cluster does not serve ${kind} in ${version}.
    next: Use the apiVersion that `kubectl api-resources` lists for ${kind}.
  - code: crd-missing
    match:
      - 'no matches for kind "(?<kind>[^"]+)" in version "(?<version>[^"]+)"'
      - 'The Kubernetes API could not find (?<version>[^/ ]+)/(?<kind>\S+) for'
    cause: The cluster has no CRD for ${kind} in ${version}.
    next: Install the operator that defines it. If another Application does, name that in swell.cd/depends-on.
  - code: version-not-served
    match: ['unable to recognize', 'could not find the requested resource', 'could not find version']
    cause: The cluster does not serve the manifest's apiVersion.
    next: Use the apiVersion that `kubectl api-resources` lists for the kind.
  - code: already-exists
    match: ['already exists']
    cause: Someone else has created an object of that name.
    next: Rename one of them, or delete the other if it is left over.
  - code: write-race
    match: ['the object has been modified']
    cause: Someone else changed the object during the sync.
    next: Sync again.
  - code: cluster-unreachable
    match: ['dial tcp', 'connection to the server \S+ was refused']
    cause: The cluster could not be reached during the sync.
    next: Check that its API server runs, and the network between it and Swell.
  - code: invalid-value
    match: ['(?<field>[a-z][\w.\[\]]*): (Invalid|Required|Unsupported|Duplicate) value', '(?<field>\.\S+): expected \w+']
    cause: The API server does not accept the value of ${field}.
    next: Correct it in Git.
