// Package kube reads a cluster without holding it in memory: discovery that
// survives broken groups, paged lists, and watches that can stop.
package kube
