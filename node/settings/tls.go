package settings

import (
	"cmp"
	"crypto/tls"
	"errors"
	"strings"
)

// TLS holds the settings whose names start with tls-.
type TLS struct {
	Port                             int
	CertFile, KeyFile, CAFile, CADir string
	AuthClients                      tls.ClientAuthType
	Versions                         Versions
	SessionCaching                   bool
	Cluster, Replication             bool
}

// Versions are the oldest and newest versions of TLS that are allowed, or zero if none is named.
type Versions struct{ Min, Max uint16 }

var clientAuths = []option[tls.ClientAuthType]{
	{name: "yes", value: tls.RequireAndVerifyClientCert},
	{name: "no", value: tls.NoClientCert},
	{name: "optional", value: tls.VerifyClientCertIfGiven},
}

func tlsVersions(field func(*Values) *Versions) kind {
	numbers := map[string]uint16{"tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13}
	names := map[uint16]string{tls.VersionTLS12: "TLSv1.2", tls.VersionTLS13: "TLSv1.3"}
	return newKind("words", "TLSv1.2, TLSv1.3", field, func(text string) (v Versions, _ error) {
		for word := range strings.FieldsSeq(strings.ToLower(text)) {
			number, known := numbers[word]
			if !known {
				return v, errors.New("argument(s) must be TLSv1.2 or TLSv1.3")
			}
			v = Versions{min(cmp.Or(v.Min, number), number), max(v.Max, number)}
		}
		return v, nil
	}, func(v Versions) string {
		if v.Min == v.Max {
			return names[v.Min]
		}
		return names[v.Min] + " " + names[v.Max]
	})
}
