// Package rule decides, and does nothing else: an object, a rule and a time give
// a verdict with its reason. Expiry marks, sweep policies and other tools'
// policies are all rules, and the controller, the webhook and the plugin all
// judge with this code. Whatever must be looked up comes in through Facts.
package rule
