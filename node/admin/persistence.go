package admin

import "io"

// Backup writes the whole cluster to dst as an RDB file, or only its functions.
func (a *Admin) Backup(dst io.Writer, onlyFunctions bool) error {
	return a.cluster.Backup(a.ctx, dst, onlyFunctions)
}
