// Package usage knows who refers to whom. Each kind of referrer is a source,
// which reduces an object to the references it makes; a table holds those of one
// source, and an Index answers from the tables whether an object is in use.
//
// To teach it a new kind, add a line to referrers.go and grant the chart's
// reader role list and watch on it.
package usage
