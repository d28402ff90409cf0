package multicluster

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// offer is a record with the member that published it.
type offer struct {
	cluster string
	*record
}

// merged is what all the exports of one Service come to.
type merged struct {
	// oldest decides all that is not a union.
	oldest    offer
	spec      mcs.ServiceImportSpec
	conflicts []mcs.ServiceExportConditionReason
}

// merge takes one offer or more. Their order makes no difference.
func merge(offers []offer) merged {
	offers = slices.SortedFunc(slices.Values(offers), func(a, b offer) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.cluster, b.cluster))
	})
	m := merged{oldest: offers[0], spec: *offers[0].Spec.DeepCopy()}
	m.spec.Ports = []mcs.ServicePort{}
	var ports portSet
	conflicts := sets.New[mcs.ServiceExportConditionReason]()
	for _, o := range offers {
		for _, p := range o.Spec.Ports {
			if ports.add(p) {
				m.spec.Ports = append(m.spec.Ports, p)
			}
		}
		// DNS can give out addresses of both families, where a virtual IP reaches only its own.
		for _, family := range o.Spec.IPFamilies {
			if m.spec.Type == mcs.Headless && !slices.Contains(m.spec.IPFamilies, family) {
				m.spec.IPFamilies = append(m.spec.IPFamilies, family)
			}
		}
		conflicts.Insert(differences(m.oldest.record, o.record)...)
	}
	m.conflicts = sets.List(conflicts)
	return m
}

func differences(a, b *record) (reasons []mcs.ServiceExportConditionReason) {
	check := func(same bool, reason mcs.ServiceExportConditionReason) {
		if !same {
			reasons = append(reasons, reason)
		}
	}
	x, y := &a.Spec, &b.Spec
	check(x.Type == y.Type, mcs.ServiceExportReasonTypeConflict)
	check(samePorts(x.Ports, y.Ports), mcs.ServiceExportReasonPortConflict)
	check(sets.New(x.IPFamilies...).Equal(sets.New(y.IPFamilies...)), mcs.ServiceExportReasonIPFamilyConflict)
	check(x.SessionAffinity == y.SessionAffinity, mcs.ServiceExportReasonSessionAffinityConflict)
	check(x.SessionAffinity != y.SessionAffinity || affinitySeconds(x) == affinitySeconds(y), mcs.ServiceExportReasonSessionAffinityConfigConflict)
	check(trafficPolicy(x) == trafficPolicy(y), mcs.ServiceExportReasonInternalTrafficPolicyConflict)
	check(ptr.Equal(x.TrafficDistribution, y.TrafficDistribution), mcs.ServiceExportReasonTrafficDistributionConflict)
	check(maps.Equal(a.Labels, b.Labels), mcs.ServiceExportReasonLabelsConflict)
	check(maps.Equal(a.Annotations, b.Annotations), mcs.ServiceExportReasonAnnotationsConflict)
	return reasons
}

func samePorts(a, b []mcs.ServicePort) bool {
	byName := func(ports []mcs.ServicePort) []mcs.ServicePort {
		return slices.SortedFunc(slices.Values(ports), func(p, q mcs.ServicePort) int { return cmp.Compare(p.Name, q.Name) })
	}
	return slices.EqualFunc(byName(a), byName(b), func(p, q mcs.ServicePort) bool {
		return p.Name == q.Name && numberOf(p) == numberOf(q) && ptr.Equal(p.AppProtocol, q.AppProtocol)
	})
}

// portNumber is a port as a client sees it.
type portNumber struct {
	protocol corev1.Protocol
	port     int32
}

func numberOf(p mcs.ServicePort) portNumber { return portNumber{p.Protocol, p.Port} }

// portSet holds ports that one Service can have together. The zero value is empty.
type portSet struct {
	names   sets.Set[string]
	numbers sets.Set[portNumber]
}

// add returns false if the port's name or number is taken.
func (s *portSet) add(p mcs.ServicePort) bool {
	if s.names == nil {
		s.names, s.numbers = sets.New[string](), sets.New[portNumber]()
	}
	if s.names.Has(p.Name) || s.numbers.Has(numberOf(p)) {
		return false
	}
	s.names.Insert(p.Name)
	s.numbers.Insert(numberOf(p))
	return true
}

func affinitySeconds(spec *mcs.ServiceImportSpec) int32 {
	if config := spec.SessionAffinityConfig; config != nil && config.ClientIP != nil {
		return ptr.Deref(config.ClientIP.TimeoutSeconds, 0)
	}
	return 0
}

func trafficPolicy(spec *mcs.ServiceImportSpec) corev1.ServiceInternalTrafficPolicy {
	return ptr.Deref(spec.InternalTrafficPolicy, corev1.ServiceInternalTrafficPolicyCluster)
}
