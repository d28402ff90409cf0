// Package certs issues and renews the webhook's certificate, and keeps the
// API server trusting it.
//
// The Secret holds the whole state: the CAs to trust, the key of the one that
// signs, and the serving pair. Each webhook's caBundle is a copy of those CAs.
// A CA is replaced in three steps with a wait between them, so that every API
// server trusts whatever any replica may be serving: trust the new CA beside the
// old, switch the serving pair, then drop the old CA.
package certs
