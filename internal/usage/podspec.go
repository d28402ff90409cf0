package usage

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// nameArgument matches an argument such as --config=name, namespace/name or $(NS)/name.
var nameArgument = regexp.MustCompile(`^(?:-[-\w.]+=)?((?:[a-z0-9-]+/|\$\(\w+\)/)?[a-z0-9][-a-z0-9.]{0,252})$`)

// podSpec collects every reference in a Pod's spec. The name is the Pod's, and
// is empty for a template.
func (c *collector) podSpec(name string, spec *corev1.PodSpec) {
	c.add(serviceAccount, cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount))
	for _, ref := range spec.ImagePullSecrets {
		c.add(secret, ref.Name)
	}
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			c.container(&containers[i])
		}
	}
	for i := range spec.EphemeralContainers {
		c.container((*corev1.Container)(&spec.EphemeralContainers[i].EphemeralContainerCommon))
	}
	for i := range spec.Volumes {
		volume := &spec.Volumes[i]
		c.volume(&volume.VolumeSource)
		if volume.Ephemeral != nil && name != "" {
			c.add(claim, name+"-"+volume.Name)
		}
	}
}

func (c *collector) container(container *corev1.Container) {
	for _, from := range container.EnvFrom {
		if from.ConfigMapRef != nil {
			c.add(configMap, from.ConfigMapRef.Name)
		}
		if from.SecretRef != nil {
			c.add(secret, from.SecretRef.Name)
		}
	}
	for _, env := range container.Env {
		c.possibleName(env.Value)
		if from := env.ValueFrom; from != nil {
			if from.ConfigMapKeyRef != nil {
				c.add(configMap, from.ConfigMapKeyRef.Name)
			}
			if from.SecretKeyRef != nil {
				c.add(secret, from.SecretKeyRef.Name)
			}
		}
	}
	for _, arg := range slices.Concat(container.Command, container.Args) {
		c.possibleName(arg)
	}
}

// possibleName takes an argument or a variable's value. That is how many
// controllers are told which object to read through the API.
func (c *collector) possibleName(text string) {
	if match := nameArgument.FindStringSubmatch(text); match != nil {
		c.addKey(configMap|secret, strings.Clone(match[1]))
	}
}

func (c *collector) volume(v *corev1.VolumeSource) {
	if v.ConfigMap != nil {
		c.add(configMap, v.ConfigMap.Name)
	}
	if v.Secret != nil {
		c.add(secret, v.Secret.SecretName)
	}
	if v.PersistentVolumeClaim != nil {
		c.add(claim, v.PersistentVolumeClaim.ClaimName)
	}
	if v.Projected != nil {
		for _, source := range v.Projected.Sources {
			if source.ConfigMap != nil {
				c.add(configMap, source.ConfigMap.Name)
			}
			if source.Secret != nil {
				c.add(secret, source.Secret.Name)
			}
		}
	}
	if v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil {
		c.claimSource(&v.Ephemeral.VolumeClaimTemplate.Spec)
	}
	if v.AzureFile != nil {
		c.add(secret, v.AzureFile.SecretName)
	}
	for _, ref := range driverSecrets(v) {
		if ref != nil {
			c.add(secret, ref.Name)
		}
	}
}

// driverSecrets returns the credentials that a volume's driver is given.
func driverSecrets(v *corev1.VolumeSource) (refs []*corev1.LocalObjectReference) {
	if v.CSI != nil {
		refs = append(refs, v.CSI.NodePublishSecretRef)
	}
	if v.CephFS != nil {
		refs = append(refs, v.CephFS.SecretRef)
	}
	if v.Cinder != nil {
		refs = append(refs, v.Cinder.SecretRef)
	}
	if v.FlexVolume != nil {
		refs = append(refs, v.FlexVolume.SecretRef)
	}
	if v.ISCSI != nil {
		refs = append(refs, v.ISCSI.SecretRef)
	}
	if v.RBD != nil {
		refs = append(refs, v.RBD.SecretRef)
	}
	if v.ScaleIO != nil {
		refs = append(refs, v.ScaleIO.SecretRef)
	}
	if v.StorageOS != nil {
		refs = append(refs, v.StorageOS.SecretRef)
	}
	return refs
}

// claimSource collects the claim that another is cloned from.
func (c *collector) claimSource(spec *corev1.PersistentVolumeClaimSpec) {
	const kind = "PersistentVolumeClaim"
	if from := spec.DataSource; from != nil && from.Kind == kind {
		c.add(claim, from.Name)
	}
	if from := spec.DataSourceRef; from != nil && from.Kind == kind {
		c.addIn(claim, *cmp.Or(from.Namespace, new("")), from.Name)
	}
}
