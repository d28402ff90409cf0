// Package harness runs Winnow as users get it, for the tests, the demo and the
// benchmarks: a real etcd, API server and controller manager, the chart installed
// with Helm, and the built binaries under the chart's ServiceAccounts with the
// arguments of its Deployments. There is no kubelet, so Pods never start. All
// traffic stays on loopback, the Service range included.
//
// `make tools build` provides the programs. Starting takes a few seconds, so a
// test package shares one Env and gives each test a namespace.
package harness
