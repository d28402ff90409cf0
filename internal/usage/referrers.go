package usage

// referrer says how the objects of some kinds refer to others. The paths are
// those that walk takes.
type referrer struct {
	group string
	kinds []string

	podSpec                                      string
	configMaps, secrets, claims, serviceAccounts []string
	// code finds what paths cannot, and uses says what it may find.
	code readFunc
	uses kinds

	// reaches are the kinds that it may refer to in other namespaces.
	reaches kinds
	// anywhere means that a reference with no namespace may mean any namespace.
	anywhere bool
	// metadataOnly is true if code reads no body.
	metadataOnly bool
}

type list = []string

// The field names that most custom resources use. Matching them at any depth
// keeps up with schemas that gain a new provider or solver in every release.
var (
	secretFields    = list{"spec.**.*[sS]ecretRef", "spec.**.*[sS]ecretRefs", "spec.**.*[sS]ecretName", "spec.**.*[sS]ecretKeyRef", "spec.**.imagePullSecrets"}
	configMapFields = list{"spec.**.*[cC]onfigMapRef", "spec.**.*[cC]onfigMapName", "spec.**.*[cC]onfigMapKeyRef", "spec.**.configMap"}
	accountFields   = list{"spec.**.*[sS]erviceAccountName", "spec.**.serviceAccountRef"}
	claimFields     = list{"spec.**.claimName"}

	prometheusSecrets = and(secretFields,
		"spec.secrets", "spec.**.secret", "spec.**.*Secret", "spec.**.basicAuth.*", "spec.**.credentials", "spec.**.proxyConnectHeader.*",
		"spec.additional*Configs", "spec.**.*Config", "spec.**.sigv4.*Key", "spec.alertmanager*")
)

func and(paths list, more ...string) list { return append(paths[:len(paths):len(paths)], more...) }

// referrers is everything that is known to use a ConfigMap, Secret,
// PersistentVolumeClaim, ServiceAccount, Role or ClusterRole.
var referrers = []referrer{
	// Workloads, their templates and their rollback history.
	{kinds: list{"Pod"}, code: typed(readPod), uses: podUses},
	{kinds: list{"PodTemplate"}, podSpec: "template.spec"},
	{kinds: list{"ReplicationController"}, podSpec: "spec.template.spec"},
	// An ingress controller's argument may name its default certificate in any namespace.
	{group: "apps", kinds: list{"Deployment", "DaemonSet"}, podSpec: "spec.template.spec", reaches: secret},
	{group: "apps", kinds: list{"ReplicaSet"}, podSpec: "spec.template.spec"},
	{group: "apps", kinds: list{"StatefulSet"}, podSpec: "spec.template.spec", code: typed(readStatefulSet), uses: claim},
	{group: "apps", kinds: list{"ControllerRevision"}, podSpec: "data.spec.template.spec"},
	{group: "batch", kinds: list{"Job"}, podSpec: "spec.template.spec"},
	{group: "batch", kinds: list{"CronJob"}, podSpec: "spec.jobTemplate.spec.template.spec"},

	// Other built-in kinds.
	{kinds: list{"ServiceAccount"}, secrets: list{"secrets", "imagePullSecrets"}},
	{kinds: list{"Secret"}, code: readTokenSecret, uses: serviceAccount, metadataOnly: true},
	{kinds: list{"PersistentVolumeClaim"}, code: typed(readClaim), uses: claim},
	{kinds: list{"PersistentVolume"}, secrets: secretFields},
	{group: "networking.k8s.io", kinds: list{"Ingress"}, code: typed(readIngress), uses: secret | configMap, reaches: secret},
	{group: "storage.k8s.io", kinds: list{"StorageClass"}, code: readStorageParameters, uses: secret},
	{group: "rbac.authorization.k8s.io", kinds: list{"Role"}, code: typed(readRole), uses: configMap | secret | serviceAccount},
	{group: "rbac.authorization.k8s.io", kinds: list{"RoleBinding"}, code: typed(readRoleBinding), uses: serviceAccount | role | clusterRole, reaches: serviceAccount},
	{group: "rbac.authorization.k8s.io", kinds: list{"ClusterRoleBinding"}, code: typed(readClusterRoleBinding), uses: serviceAccount | clusterRole},
	{group: "rbac.authorization.k8s.io", kinds: list{"ClusterRole"}, code: typed(readClusterRole), uses: clusterRole | secret | serviceAccount},
	{group: "snapshot.storage.k8s.io", kinds: list{"VolumeSnapshot"}, claims: list{"spec.source.persistentVolumeClaimName"}},
	{group: "snapshot.storage.k8s.io", kinds: list{"VolumeSnapshotClass"}, code: readStorageParameters, uses: secret},

	// Routing.
	{
		group: "gateway.networking.k8s.io", kinds: list{"Gateway", "ListenerSet"}, reaches: secret | configMap,
		secrets:    list{"spec.**.certificateRefs", "spec.**.clientCertificateRef", "spec.**.caCertificateRefs"},
		configMaps: list{"spec.**.caCertificateRefs", "spec.infrastructure.parametersRef"},
	},
	{group: "gateway.networking.k8s.io", kinds: list{"BackendTLSPolicy"}, secrets: list{"spec.**.caCertificateRefs"}, configMaps: list{"spec.**.caCertificateRefs"}},
	{group: "gateway.networking.k8s.io", kinds: list{"GatewayClass"}, configMaps: list{"spec.parametersRef"}},
	// Istio reads a credential from the namespace of the proxy, not of the resource.
	{group: "networking.istio.io", kinds: list{"Gateway", "DestinationRule", "Sidecar"}, code: readIstioCredentials, uses: secret, reaches: secret, anywhere: true},
	{
		group: "traefik.io", kinds: list{"IngressRoute", "IngressRouteTCP", "Middleware", "ServersTransport", "TLSOption", "TLSStore"},
		secrets: and(secretFields, "spec.**.secret", "spec.**.*Secret", "spec.**.*Secrets", "spec.**.secretNames"), configMaps: configMapFields,
	},
	{group: "projectcontour.io", kinds: list{"HTTPProxy"}, secrets: and(secretFields, "spec.**.*Secret"), reaches: secret},

	// Certificates and secrets.
	{group: "cert-manager.io", kinds: list{"Certificate"}, secrets: secretFields},
	{group: "cert-manager.io", kinds: list{"Issuer", "ClusterIssuer"}, secrets: and(secretFields, "spec.**.credentialsRef"), serviceAccounts: accountFields},
	{group: "external-secrets.io", kinds: list{"ExternalSecret"}, code: readExternalSecret, uses: secret, secrets: list{"spec.target.template.templateFrom.secret"}, configMaps: configMapFields},
	{group: "external-secrets.io", kinds: list{"PushSecret"}, secrets: list{"spec.selector.secret", "spec.template.templateFrom.secret"}, configMaps: configMapFields},
	{
		group: "external-secrets.io", kinds: list{"SecretStore", "ClusterSecretStore"}, serviceAccounts: and(accountFields, "spec.**.auth.serviceAccount"),
		secrets: and(secretFields, "spec.**.*[aA]uth*.**.*", "spec.**.caProvider"), configMaps: list{"spec.**.caProvider"},
	},

	// Delivery.
	{group: "source.toolkit.fluxcd.io", kinds: list{"GitRepository", "OCIRepository", "HelmRepository", "HelmChart", "Bucket"}, secrets: secretFields, serviceAccounts: accountFields},
	{
		group: "kustomize.toolkit.fluxcd.io", kinds: list{"Kustomization"}, serviceAccounts: accountFields,
		secrets: and(secretFields, "spec.postBuild.substituteFrom"), configMaps: and(configMapFields, "spec.postBuild.substituteFrom"),
	},
	{
		group: "helm.toolkit.fluxcd.io", kinds: list{"HelmRelease"}, serviceAccounts: accountFields,
		secrets: and(secretFields, "spec.valuesFrom", "spec.**.existingSecret"), configMaps: and(configMapFields, "spec.valuesFrom"),
	},
	{group: "notification.toolkit.fluxcd.io", kinds: list{"Provider", "Receiver"}, secrets: secretFields, serviceAccounts: accountFields},
	{group: "image.toolkit.fluxcd.io", kinds: list{"ImageRepository", "ImageUpdateAutomation"}, secrets: secretFields, serviceAccounts: accountFields},
	{group: "argoproj.io", kinds: list{"Rollout"}, podSpec: "spec.template.spec"},
	{
		group: "argoproj.io", kinds: list{"AnalysisTemplate", "ClusterAnalysisTemplate", "Workflow", "WorkflowTemplate", "ClusterWorkflowTemplate", "CronWorkflow"},
		secrets: and(secretFields, "spec.**.*Secret"), configMaps: configMapFields, claims: claimFields, serviceAccounts: accountFields,
	},
	{group: "tekton.dev", kinds: list{"Task", "Pipeline", "TaskRun", "PipelineRun"}, secrets: secretFields, configMaps: configMapFields, claims: claimFields, serviceAccounts: accountFields},
	{group: "serving.knative.dev", kinds: list{"Service", "Configuration"}, podSpec: "spec.template.spec"},
	{group: "serving.knative.dev", kinds: list{"Revision"}, podSpec: "spec"},
	{group: "serving.knative.dev", kinds: list{"DomainMapping"}, secrets: secretFields},

	// Scaling and monitoring.
	{group: "keda.sh", kinds: list{"ScaledJob"}, podSpec: "spec.jobTargetRef.template.spec"},
	{
		group: "keda.sh", kinds: list{"TriggerAuthentication", "ClusterTriggerAuthentication"},
		secrets: and(secretFields, "spec.secretTargetRef"), configMaps: list{"spec.configMapTargetRef"}, serviceAccounts: accountFields,
	},
	{
		group: "monitoring.coreos.com", kinds: list{"Prometheus", "PrometheusAgent", "ThanosRuler", "ServiceMonitor", "PodMonitor", "Probe", "ScrapeConfig"},
		secrets: prometheusSecrets, configMaps: and(configMapFields, "spec.configMaps"), serviceAccounts: accountFields, claims: claimFields,
	},
	{
		group: "monitoring.coreos.com", kinds: list{"Alertmanager"}, code: readAlertmanager, uses: secret,
		secrets: prometheusSecrets, configMaps: and(configMapFields, "spec.configMaps"), serviceAccounts: accountFields, claims: claimFields,
	},
	// Every receiver has secret fields of its own.
	{group: "monitoring.coreos.com", kinds: list{"AlertmanagerConfig"}, secrets: list{"spec.receivers.*.**.*"}, configMaps: configMapFields},
}
