package client_test

import (
	"log"
	"os"
	"testing"

	"github.com/flotilla-kv/flotilla/test/harness"
)

// exampleNode is started by the first example that needs it.
var exampleNode struct {
	dir     string
	cluster *harness.Cluster
}

func TestMain(m *testing.M) {
	m.Run()
	if exampleNode.cluster != nil {
		_ = exampleNode.cluster.Close()
		_ = os.RemoveAll(exampleNode.dir)
	}
}

func exampleAddr() string {
	if n := &exampleNode; n.cluster == nil {
		var err error
		if n.dir, err = os.MkdirTemp("", "flotilla-examples-"); err == nil {
			n.cluster, err = harness.Launch(n.dir, harness.Config{Nodes: 1, Shards: 1})
		}
		if err != nil {
			log.Panic(err)
		}
	}
	return exampleNode.cluster.Nodes[0].Addr
}
