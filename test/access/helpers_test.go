// Package access tests passwords and users through real processes.
package access

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/client/api"
	"github.com/flotilla-kv/flotilla/test/harness"
	"github.com/flotilla-kv/flotilla/test/wire"
)

const secret = "correct-horse"

// as connects to an address, and logs in if it is given a name and a password.
func as(t *testing.T, addr string, credentials ...string) wire.Talk {
	talk := wire.StartTalk(t, addr)
	if len(credentials) > 0 {
		talk.Expect("AUTH "+strings.Join(credentials, " "), "OK")
	}
	return talk
}

// awaitServing returns a connection to a node that no longer answers LOADING.
func awaitServing(t *testing.T, n *harness.Node) wire.Talk {
	require.NoError(t, harness.Await(func() error {
		_, err := n.Do("RESET")
		return err
	}))
	return as(t, n.Addr)
}

// awaitControlLeaderBut waits until a node knows that the control group's leader is not one that
// was killed. A change that it sent there would be UNCERTAIN.
func awaitControlLeaderBut(t *testing.T, admin wire.Talk, dead *harness.Node) {
	require.NoError(t, harness.Await(func() error {
		var status api.Status
		require.NoError(t, json.Unmarshal([]byte(admin.Ask("FLOTILLA STATUS")), &status))
		if leader := status.Control.Leader; leader == "" || leader == dead.Addr {
			return fmt.Errorf("the control group is led by %q", leader)
		}
		return nil
	}))
}
