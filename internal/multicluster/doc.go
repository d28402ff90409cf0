// Package multicluster shares Services between clusters through the standard
// multicluster.x-k8s.io API.
//
// Members never talk to each other. Each one writes a record per exported
// Service, and a heartbeat, to its own namespace on a hub, which runs no code of
// ours. Each one also follows the namespace of every member on the hub's roster,
// and merges the records of one Service into a ServiceImport, a derived Service
// and EndpointSlices. The merge is a pure function, so all members agree.
//
// Every change is reduced to the namespace/name of one Service, and goes on one
// of two queues: a hub that hangs holds up exports alone.
package multicluster
